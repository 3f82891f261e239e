import type { Agent } from "../../agents/agent.js";
import type { RawTranscriptStep } from "../../agents/transcript-steps.js";
import type { Step } from "../../contract/public/explain-api.js";
import { jsonLength } from "../../util/json.js";
import { readRange } from "../../util/read-range.js";
import { KIB, MIB } from "../../util/units.js";
import { joinStepFragments, parseStepsInLine } from "./parse-steps.js";

const NEWLINE = 0x0a;
const PAGE_BYTES = 128 * KIB;
const MAX_LINE_BYTES = MIB;
/** A line that fails to parse is slow, so their number is bounded as well as their size. */
const MAX_LINES = 2000;
const TOO_LONG: RawTranscriptStep = { type: "error", text: "[a line too long to show]" };

/** A run's stdout, and how to read it. */
export interface AgentStepSource {
  run: string;
  path: string;
  readSteps: Agent["readSteps"];
  /** Whether its last line may be unfinished. */
  growing: boolean;
}

interface StepsRead {
  steps: Step[];
  offset: number;
  more: boolean;
}

/** The steps from `offset` on, up to about `maxChars` of JSON. The work is bounded whatever the file holds. */
export function readStepsFromOffset(source: AgentStepSource, offset: number, maxChars: number): StepsRead {
  // The byte before says whether the offset is within a line that was too long.
  const lead = Math.min(offset, 1);
  const read = (maxBytes: number): ReturnType<typeof readRange> =>
    readRange(source.path, { offset: offset - lead, maxBytes: lead + maxBytes });
  let { data, from: start, size } = read(PAGE_BYTES);
  if (offset >= size) return { steps: [], offset, more: false };
  if (!data.includes(NEWLINE, lead) && start + data.length < size) ({ data, from: start, size } = read(MAX_LINE_BYTES));
  const atEnd = start + data.length === size;
  let at = lead && data[0] !== NEWLINE ? data.indexOf(NEWLINE) + 1 || data.length : lead;
  if (at === lead && !atEnd && !data.includes(NEWLINE, at)) {
    return { steps: joinStepFragments(source.run, [TOO_LONG]), offset: start + data.length, more: true };
  }

  const steps: RawTranscriptStep[] = [];
  for (let lines = 0, chars = 0; at < data.length && lines < MAX_LINES && chars < maxChars; lines++) {
    const end = data.indexOf(NEWLINE, at) + 1 || (atEnd && !source.growing ? data.length : 0);
    if (end === 0) return { steps: joinStepFragments(source.run, steps), offset: start + at, more: !atEnd };
    const found = parseStepsInLine(data.toString("utf8", at, end), source.readSteps);
    chars += jsonLength(found) + found.length * jsonLength({ run_id: source.run });
    steps.push(...found);
    at = end;
  }
  return { steps: joinStepFragments(source.run, steps), offset: start + at, more: start + at < size };
}

/** The last steps, from the end of the file alone. */
export function readLastSteps(source: AgentStepSource, count: number): Step[] {
  const { data, from: start } = readRange(source.path, { tail: MAX_LINE_BYTES + PAGE_BYTES });
  const lines: RawTranscriptStep[][] = [];
  let end = source.growing ? data.lastIndexOf(NEWLINE) + 1 : data.length;
  for (let whole = 0; end > 0 && lines.length < MAX_LINES && whole < count; ) {
    const begin = data.subarray(0, end - 1).lastIndexOf(NEWLINE) + 1;
    const isCut = begin === 0 && start > 0 && source.readSteps;
    const found = isCut ? [] : parseStepsInLine(data.toString("utf8", begin, end), source.readSteps);
    // A line of output counts as a step, but a piece of a sentence does not.
    whole += found.filter(({ piece, type }) => !piece || type === "output").length;
    lines.push(found);
    end = begin;
  }
  return joinStepFragments(source.run, lines.reverse().flat()).slice(-count);
}

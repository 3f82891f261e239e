import { open } from "node:fs/promises";
import type { Agent } from "../../agents/agent.js";
import type { RawTranscriptStep } from "../../agents/transcript-steps.js";
import type { Step } from "../../contract/public/explain-api.js";
import { errnoOf } from "../../util/errors.js";
import { KIB, MIB } from "../../util/units.js";
import { jsonLength } from "../results/truncate.js";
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

interface Bytes {
  data: Buffer;
  start: number;
  size: number;
}

/** Reads from an offset, or with `end` the last bytes. A missing file is empty. */
export async function readFileBytes(path: string, from: number | "end", maxBytes: number): Promise<Bytes> {
  const file = await open(path).catch((error) => (errnoOf(error) === "ENOENT" ? undefined : Promise.reject(error)));
  if (!file) return { data: Buffer.alloc(0), start: 0, size: 0 };
  try {
    const { size } = await file.stat();
    const start = from === "end" ? Math.max(0, size - maxBytes) : Math.min(from, size);
    const buffer = Buffer.allocUnsafe(Math.min(maxBytes, size - start));
    const { bytesRead } = await file.read(buffer, 0, buffer.length, start);
    return { data: buffer.subarray(0, bytesRead), start, size };
  } finally {
    await file.close();
  }
}

export interface StepsRead {
  steps: Step[];
  offset: number;
  more: boolean;
}

/** The steps from `offset` on, up to about `maxChars` of JSON. The work is bounded whatever the file holds. */
export async function readStepsFromOffset(
  source: AgentStepSource,
  offset: number,
  maxChars: number,
): Promise<StepsRead> {
  // The byte before says whether the offset is within a line that was too long.
  const lead = Math.min(offset, 1);
  const read = (maxBytes: number): Promise<Bytes> => readFileBytes(source.path, offset - lead, lead + maxBytes);
  let { data, start, size } = await read(PAGE_BYTES);
  if (offset >= size) return { steps: [], offset, more: false };
  if (!data.includes(NEWLINE, lead) && start + data.length < size) ({ data, start, size } = await read(MAX_LINE_BYTES));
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
export async function readLastSteps(source: AgentStepSource, count: number): Promise<Step[]> {
  const { data, start } = await readFileBytes(source.path, "end", MAX_LINE_BYTES + PAGE_BYTES);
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

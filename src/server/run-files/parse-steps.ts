import type { Agent } from "../../agents/agent.js";
import type { RawTranscriptStep } from "../../agents/transcript-steps.js";
import type { Step } from "../../contract/public/explain-api.js";
import { parseObject } from "../../util/json.js";

const MAX_STEP_CHARS = 2000;
const MAX_NAME_CHARS = 100;
const MAX_STEPS_IN_LINE = 50;
/** The steps of one line share this many characters, so that one line cannot make a page large. */
const MAX_LINE_CHARS = 8000;
const GAP = "\n[...]\n";

/** Half a character makes some JSON readers refuse the whole page. */
export const replaceLoneSurrogates = (text: string): string => text.replace(/\p{Cs}/gu, "\ufffd");

/** Keeps both ends: a command says what it is at the start, and how it went at the end. */
function truncateStep(step: RawTranscriptStep, maxChars: number): Omit<Step, "run_id"> & RawTranscriptStep {
  const { text, tool, call_id } = step;
  const half = (maxChars - GAP.length) >> 1;
  const truncated = text.length > maxChars || undefined;
  return {
    ...step,
    tool: tool && replaceLoneSurrogates(tool.slice(0, MAX_NAME_CHARS)),
    call_id: call_id && replaceLoneSurrogates(call_id.slice(0, MAX_NAME_CHARS)),
    text: replaceLoneSurrogates(truncated ? `${text.slice(0, half)}${GAP}${text.slice(-half)}` : text),
    truncated,
  };
}

/** The truncated steps in one line of stdout, including its newline. A line that is not an event is plain output. */
export function parseStepsInLine(line: string, readSteps: Agent["readSteps"]): RawTranscriptStep[] {
  const event = readSteps && line.startsWith("{") && parseObject(line);
  const all = event ? readSteps(event) : [{ type: "output" as const, text: line, piece: true }];
  const steps = all.slice(0, MAX_STEPS_IN_LINE);
  if (all.length > steps.length) steps.push({ type: "error", text: "[more steps than can be shown]" });
  return steps.map((step) => truncateStep(step, Math.min(MAX_STEP_CHARS, Math.floor(MAX_LINE_CHARS / steps.length))));
}

/** Joins pieces of one text, as far as a step may hold them. */
export function joinStepFragments(run_id: string, steps: RawTranscriptStep[]): Step[] {
  const joined: RawTranscriptStep[] = [];
  for (const step of steps) {
    const last = joined.at(-1);
    const fits = last?.type === step.type && last.text.length + step.text.length <= MAX_STEP_CHARS;
    if (fits && last.piece && step.piece) last.text += step.text;
    else joined.push({ ...step });
  }
  return joined.map(({ piece: _, ...step }) => ({ run_id, ...step }));
}

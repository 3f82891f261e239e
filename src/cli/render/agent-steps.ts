import type { Step } from "../../contract/public/explain-api.js";
import { escapeNewlines } from "./format.js";

const BRIEF_LINES = 6;
const WORD_WIDTH = 7;

function stepLabel({ type, action, failed }: Step): string {
  if (type === "call") return action === undefined || action === "other" ? "call" : action;
  if (type === "result") return failed ? "failed" : "ok";
  return type;
}

/** The start and the end of a long text. */
function omitMiddleLines(lines: string[]): string[] {
  if (lines.length <= BRIEF_LINES + 1) return lines;
  const half = BRIEF_LINES / 2;
  return [...lines.slice(0, half), `[${lines.length - BRIEF_LINES} more lines]`, ...lines.slice(-half)];
}

/** A label, then the agent's text with a bar before each line. Long calls and results are shortened unless `full`. */
export function renderAgentStep(step: Step, full = false): string {
  const name = step.tool && (step.action === "other" || (step.type === "call" && !step.text)) ? step.tool : "";
  const lines = `${name && `${escapeNewlines(name)} `}${step.text}`.replace(/^\n+/, "").trimEnd().split(/\r?\n/);
  const shown = full || step.type === "say" || step.type === "output" ? lines : omitMiddleLines(lines);
  return shown.map((line, at) => `  ${(at ? "" : stepLabel(step)).padEnd(WORD_WIDTH)}| ${line}`.trimEnd()).join("\n");
}

import { describeMends } from "../../contract/public/describe-reply-mends.js";
import type { AgentStep, Explanation, TimelineEntry } from "../../contract/public/explain-api.js";
import type { ModelRequestLogLine } from "../../contract/public/model-request-log-line.js";
import { formatCount } from "../../util/format-count.js";
import {
  escapeNewlines,
  formatSeconds,
  formatTokenUsage,
  joinLines,
  labelledLine,
  type OptionalLine,
  quoteUntrusted,
  renderPublishStatus,
  renderWarnings,
  rewordMessageForCli,
} from "./format.js";
import { renderTable } from "./table.js";

const BRIEF_LINES = 6;
const WORD_WIDTH = 7;

function stepLabel({ type, action, failed }: AgentStep): string {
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
export function renderAgentStep(step: AgentStep, full = false): string {
  const name = step.tool && (step.action === "other" || (step.type === "call" && !step.text)) ? step.tool : "";
  const lines = `${name && `${escapeNewlines(name)} `}${step.text}`.replace(/^\n+/, "").trimEnd().split(/\r?\n/);
  const shown = full || step.type === "say" || step.type === "output" ? lines : omitMiddleLines(lines);
  return shown.map((line, at) => `  ${(at ? "" : stepLabel(step)).padEnd(WORD_WIDTH)}| ${line}`.trimEnd()).join("\n");
}

const SHOWN_REQUESTS = 10;

const indented = (rows: string[][]): string => renderTable(rows).replace(/^/gm, "  ");

function since(start: string, time = start): string {
  return `+${formatSeconds(Math.max(0, Date.parse(time) - Date.parse(start)) / 1000)}`;
}

function timelineRow({ title, state, kind, phases }: TimelineEntry, start: string): string[] {
  const spans = phases.map((span) => `${span.phase} ${formatSeconds(span.seconds)}`);
  return [since(start, phases[0]?.started_at), title, kind ?? state, spans.join(", ")];
}

function requestRow(line: ModelRequestLogLine, start: string): string[] {
  return [
    since(start, line.ts),
    line.model,
    [
      line.status,
      line.kind ?? line.outcome,
      line.retries && `after ${line.retries + 1} tries`,
      line.mends && `(${describeMends(line.mends)})`,
    ]
      .filter(Boolean)
      .join(" "),
    line.latency_ms === undefined ? "" : formatSeconds(line.latency_ms / 1000),
    ...[line.input_tokens + line.cache_write_tokens, line.cache_read_tokens, line.output_tokens].map(formatCount),
  ];
}

function requestLines({ requests, requests_truncated, started_at }: Explanation): OptionalLine[] {
  if (requests.length === 0) return [];
  const shown = requests.slice(-SHOWN_REQUESTS);
  const header = ["AT", "MODEL", "OUTCOME", "TOOK", "IN", "CACHED", "OUT"];
  return [
    requests_truncated || shown.length < requests.length
      ? `\nThe last ${shown.length} model requests:`
      : "\nModel requests:",
    indented([header, ...shown.map((line) => requestRow(line, started_at))]),
  ];
}

/** The cause and the next step come last, so that they are still on the screen after long output. */
export function renderExplanation(explanation: Explanation): string {
  const { type, handle, state, phase, kind, started_at, completed_at, usage, untrusted } = explanation;
  const name = type === "check" ? `The check ${handle}` : handle;
  const took = completed_at ? `, and took ${since(started_at, completed_at).slice(1)}` : "";
  const steps = untrusted.last_steps.map((step) => renderAgentStep(step));
  return joinLines([
    state === "running" ? `${name} has not ended (${phase}).` : `${name} ${state}${kind ? ` (${kind})` : ""}.`,
    labelledLine("label", explanation.label),
    labelledLine("user", explanation.user),
    labelledLine("repo", explanation.repo),
    labelledLine("branch", explanation.branch),
    ...renderPublishStatus(explanation),
    labelledLine("started", `${started_at.replace(/\.\d+/, "")}${took}`),
    type !== "check" && labelledLine("usage", formatTokenUsage(usage)),
    labelledLine("mended", describeMends(explanation.mends)),
    ...renderWarnings(explanation.warnings),
    type !== "batch" && "\nTimeline:",
    type !== "batch" && indented(explanation.timeline.map((entry) => timelineRow(entry, started_at))),
    ...requestLines(explanation),
    steps.length > 0 && `\n${type === "check" ? "The end of the output" : "The agent's last steps"} (untrusted):`,
    ...steps,
    quoteUntrusted("Details", untrusted.error_detail),
    quoteUntrusted("The checks' output", untrusted.check_output),
    `\n${state === "running" ? "Now:  " : "Cause:"} ${escapeNewlines(rewordMessageForCli(explanation.cause))}`,
    `Next:  ${escapeNewlines(rewordMessageForCli(explanation.next))}`,
    explanation.next_command && `       ${explanation.next_command}`,
  ]);
}

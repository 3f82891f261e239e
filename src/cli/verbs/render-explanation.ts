import type { Explanation, TimelineEntry } from "../../contract/public/explain-api.js";
import type { ModelRequestLine } from "../../contract/public/model-request-line.js";
import { grouped, joined, type Line, oneLine, quoted, row, seconds, table } from "../text.js";
import { usageText, warningRows } from "./render.js";
import { renderStep } from "./render-steps.js";

const SHOWN_REQUESTS = 10;

const indented = (rows: string[][]): string => table(rows).replace(/^/gm, "  ");

function since(start: string, time = start): string {
  return `+${seconds(Math.max(0, Date.parse(time) - Date.parse(start)) / 1000)}`;
}

function timelineRow({ title, state, kind, phases }: TimelineEntry, start: string): string[] {
  const spans = phases.map((span) => `${span.phase} ${seconds(span.seconds)}`);
  return [since(start, phases[0]?.started_at), title, kind ?? state, spans.join(", ")];
}

function requestRow(line: ModelRequestLine, start: string): string[] {
  return [
    since(start, line.ts),
    line.model,
    [line.status, line.kind ?? line.outcome, line.retries && `after ${line.retries + 1} tries`]
      .filter(Boolean)
      .join(" "),
    line.latency_ms === undefined ? "" : seconds(line.latency_ms / 1000),
    ...[line.input_tokens + line.cache_write_tokens, line.cache_read_tokens, line.output_tokens].map(grouped),
  ];
}

function requestLines({ requests, requests_truncated, started_at }: Explanation): Line[] {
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

/** The cause and the next step come last, where the prompt is. */
export function renderExplanation(explanation: Explanation): string {
  const { type, handle, invocation_id, state, phase, kind, started_at, completed_at, usage, untrusted } = explanation;
  const name = type === "check" ? `Check ${invocation_id}` : handle;
  const took = completed_at ? `, and took ${since(started_at, completed_at).slice(1)}` : "";
  const steps = untrusted.last_steps.map((step) => renderStep(step));
  return joined([
    state === "running" ? `${name} has not ended (${phase}).` : `${name} ${state}${kind ? ` (${kind})` : ""}.`,
    row("label", explanation.label),
    row("user", explanation.user),
    row("repo", explanation.repo),
    row("branch", explanation.branch),
    row("started", `${started_at.replace(/\.\d+/, "")}${took}`),
    type === "delegation" && row("usage", usageText(usage)),
    ...warningRows(explanation.warnings),
    "\nTimeline:",
    indented(explanation.timeline.map((entry) => timelineRow(entry, started_at))),
    ...requestLines(explanation),
    steps.length > 0 && `\n${type === "check" ? "The end of the output" : "The agent's last steps"} (untrusted):`,
    ...steps,
    quoted("Details", untrusted.error_detail),
    quoted("The checks' output", untrusted.check_output),
    `\n${state === "running" ? "Now:  " : "Cause:"} ${oneLine(explanation.cause)}`,
    `Next:  ${oneLine(explanation.next)}`,
    explanation.next_command && `       ${explanation.next_command}`,
  ]);
}

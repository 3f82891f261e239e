import { needsPublishing } from "../../contract/next-step-advice.js";
import type { LogLine } from "../../contract/public/log-api.js";
import { secondsExcludingWaits } from "../../contract/public/log-line-figures.js";
import { unpricedTokensOfRuns } from "../../contract/public/unpriced-tokens.js";
import type { TimeZone } from "../../contract/time-zone.js";
import { finalState, isTaskLine } from "../../delegation-log/parse-line.js";
import { pluralize } from "../../util/format-count.js";
import type { LogOutputFormat } from "../log/flags.js";
import { formatCost, formatElapsedTime, formatTokens } from "./format.js";
import { createRowAligner, formatCsvRow } from "./table.js";

/** Few enough to be in the first page from either source, so that both print the same. */
const ROWS_FOR_WIDTHS = 100;

/** The models or agents of all of a task's runs, in the order of their first use. */
function listRunValues(field: "model" | "agent", line: LogLine): string | undefined {
  return isTaskLine(line) ? [...new Set(line.runs.map((run) => run[field]))].join(",") : line[field];
}

const unpriced = (line: LogLine): number | undefined => (isTaskLine(line) ? unpricedTokensOfRuns(line) : undefined);

/** An onboarding that found no tests, a cancelled check and one that could not run did not pass or fail any test. */
function checkOutcomeText(line: LogLine): string {
  const { passed, kind, no_tests } = line;
  if (line.state === "cancelled") return "check cancelled";
  if (kind && kind !== "checks_failed") return `check failed: ${kind}`;
  return no_tests ? "no tests found" : `check ${passed ? "passed" : "failed"}`;
}

function outcomeText(line: LogLine): string {
  if (line.type === "refusal") return `refused: ${line.code}`;
  if (line.type === "check") return checkOutcomeText(line);
  if (line.type === "batch") return `batch ${line.state}`;
  const outcome = line.kind ? `${line.state}: ${line.kind}` : (line.state ?? line.type);
  return needsPublishing(line) ? `${outcome}, not published` : outcome;
}

/** A batch has no label, so its line has these in that column. */
function batchTotalsText({ totals }: LogLine): string {
  if (!totals) return "";
  const { tasks, completed, included, left_out = 0 } = totals;
  const integrated = included !== undefined && `${included} integrated${left_out > 0 ? `, ${left_out} left out` : ""}`;
  return [tasks > 0 && `${completed} of ${pluralize(tasks, "task")} completed`, integrated].filter(Boolean).join(", ");
}

const wallSeconds = (line: LogLine): number | undefined => line.timings?.wall_seconds ?? line.duration_seconds;

function tableColumns(zone: TimeZone): { title: string; isNumber?: boolean; of(line: LogLine): unknown }[] {
  return [
    { title: `ENDED (${zone.name})`, of: ({ ts }) => zone.clockAt(Date.parse(ts)).replace("T", " ") },
    { title: "USER", of: ({ user }) => user },
    { title: "TASK", of: ({ handle }) => handle },
    { title: "OUTCOME", of: outcomeText },
    { title: "AGENT", of: (line) => listRunValues("agent", line) },
    { title: "MODEL", of: (line) => listRunValues("model", line) },
    { title: "TOKENS", isNumber: true, of: ({ usage }) => usage && formatTokens(usage) },
    { title: "COST", isNumber: true, of: (line) => formatCost(line.usage?.cost_usd, Boolean(unpriced(line))) },
    {
      title: "TOOK",
      isNumber: true,
      of: (line) => formatElapsedTime(line.timings ? secondsExcludingWaits(line.timings) : line.duration_seconds),
    },
    { title: "REPO", of: ({ repo }) => repo && String(repo).split(/[\\/]/).at(-1) },
    { title: "LABEL", of: (line) => line.label ?? batchTotalsText(line) },
  ];
}

type CsvField = [name: string, of: (line: LogLine) => unknown];

const topLevelFields = (...names: (keyof LogLine)[]): CsvField[] =>
  names.map((name) => [name, (line): unknown => line[name]]);

function nestedFields<Part extends "usage" | "timings" | "changes">(
  part: Part,
  ...names: (keyof NonNullable<LogLine[Part]> & string)[]
): CsvField[] {
  return names.map((name) => [name, (line): unknown => (line[part] as Record<string, unknown> | undefined)?.[name]]);
}

const CSV_FIELDS: CsvField[] = [
  ...topLevelFields("ts", "type", "user", "handle", "invocation_id", "label"),
  ["state", finalState],
  ...topLevelFields("kind", "code"),
  ["agents", (line): unknown => listRunValues("agent", line)],
  ["models", (line): unknown => listRunValues("model", line)],
  ["runs", ({ runs }): unknown => runs?.length],
  ...topLevelFields("repo", "branch", "commit"),
  [
    "checks_passed",
    ({ checks, passed, no_tests, state }): unknown =>
      checks?.passed ?? (no_tests || state === "cancelled" ? undefined : passed),
  ],
  ...nestedFields("changes", "files", "insertions", "deletions"),
  ...nestedFields("usage", "requests", "input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens"),
  ...nestedFields("usage", "total_tokens", "estimated", "cost_usd"),
  ...nestedFields("timings", "wait_seconds", "run_seconds"),
  ["wall_seconds", wallSeconds],
  ...topLevelFields("error"),
  ["unpriced_tokens", unpriced],
];

/** Returns a function that renders one page of the log at a time. The first page also gets the header. */
export function createLogRenderer(format: LogOutputFormat, zone: TimeZone): (lines: LogLine[]) => string[] {
  if (format === "json") return (lines) => lines.map((line) => JSON.stringify(line));
  if (format === "csv") {
    const header = [formatCsvRow(CSV_FIELDS.map(([name]) => name))];
    return (lines) => [...header.splice(0), ...lines.map((line) => formatCsvRow(CSV_FIELDS.map(([, of]) => of(line))))];
  }
  const columns = tableColumns(zone);
  const header = columns.map(({ title }) => title);
  const rightAligned = columns.map(({ isNumber = false }) => isNumber);
  let alignRow: ((row: string[]) => string) | undefined;
  return (lines) => {
    const rows = lines.map((line) => columns.map(({ of }) => String(of(line) ?? "-")));
    if (rows.length === 0) return [];
    if (alignRow) return rows.map(alignRow);
    alignRow = createRowAligner(rows.slice(0, ROWS_FOR_WIDTHS), rightAligned);
    return [header, ...rows].map(alignRow);
  };
}

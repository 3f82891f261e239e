import type { LogLine } from "../../contract/public/log-api.js";
import { finalState, isTaskLine } from "../../delegation-log/line.js";
import type { Zone } from "../../delegation-log/time.js";
import { printable } from "../output.js";
import { type Column, csvRow, secondsText, Table, tokensText, usdText } from "./cells.js";
import type { Format } from "./flags.js";

/** Few enough to be in the first page from either source, so that both print the same. */
const ROWS_FOR_WIDTHS = 100;

/** Those of all the runs, in the order of their first use. */
function allOf(field: "model" | "agent", line: LogLine): string | undefined {
  return isTaskLine(line) ? [...new Set(line.runs.map((run) => run[field]))].join(",") : line[field];
}

function outcomeOf(line: LogLine): string {
  if (line.type === "refusal") return `refused: ${line.code}`;
  if (line.type === "check") return `check ${line.passed ? "passed" : "failed"}`;
  return line.kind ? `${line.state}: ${line.kind}` : (line.state ?? line.type);
}

const secondsOf = (line: LogLine): number | undefined => line.timings?.wall_seconds ?? line.duration_seconds;

function columnsIn(zone: Zone): Column<LogLine>[] {
  return [
    { title: `ENDED (${zone.name})`, of: ({ ts }) => zone.clockAt(Date.parse(ts)).replace("T", " ") },
    { title: "USER", of: ({ user }) => user },
    { title: "TASK", of: ({ handle }) => handle },
    { title: "OUTCOME", of: outcomeOf },
    { title: "AGENT", of: (line) => allOf("agent", line) },
    { title: "MODEL", of: (line) => allOf("model", line) },
    { title: "TOKENS", isNumber: true, of: ({ usage }) => usage && tokensText(usage) },
    { title: "COST", isNumber: true, of: ({ usage }) => usdText(usage?.cost_usd) },
    { title: "TOOK", isNumber: true, of: (line) => secondsText(secondsOf(line)) },
    { title: "REPO", of: ({ repo }) => repo && String(repo).split("/").at(-1) },
    { title: "LABEL", of: ({ label }) => label ?? "" },
  ];
}

type Field = [name: string, of: (line: LogLine) => unknown];

const own = (...names: (keyof LogLine)[]): Field[] => names.map((name) => [name, (line): unknown => line[name]]);

function within<Part extends "usage" | "timings" | "changes">(
  part: Part,
  ...names: (keyof NonNullable<LogLine[Part]> & string)[]
): Field[] {
  return names.map((name) => [name, (line): unknown => (line[part] as Record<string, unknown> | undefined)?.[name]]);
}

const CSV_FIELDS: Field[] = [
  ...own("ts", "type", "user", "handle", "invocation_id", "label"),
  ["state", finalState],
  ...own("kind", "code"),
  ["agents", (line): unknown => allOf("agent", line)],
  ["models", (line): unknown => allOf("model", line)],
  ["runs", ({ runs }): unknown => runs?.length],
  ...own("repo", "branch", "commit"),
  ["checks_passed", ({ checks, passed }): unknown => checks?.passed ?? passed],
  ...within("changes", "files", "insertions", "deletions"),
  ...within("usage", "requests", "input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens"),
  ...within("usage", "total_tokens", "estimated", "cost_usd"),
  ...within("timings", "wait_seconds", "run_seconds"),
  ["wall_seconds", secondsOf],
  ...own("error"),
];

/** Gives what turns one page after another into lines of output, with the header before the first. */
export function lineRenderer(format: Format, zone: Zone): (lines: LogLine[]) => string[] {
  if (format === "json") return (lines) => lines.map((line) => printable(JSON.stringify(line)));
  if (format === "csv") {
    const header = [csvRow(CSV_FIELDS.map(([name]) => name))];
    return (lines) => [...header.splice(0), ...lines.map((line) => csvRow(CSV_FIELDS.map(([, of]) => of(line))))];
  }
  let table: Table<LogLine> | undefined;
  return (lines) => {
    if (lines.length === 0) return [];
    const isFirst = !table;
    const shown = table ?? new Table(columnsIn(zone), lines.slice(0, ROWS_FOR_WIDTHS));
    table = shown;
    return [...(isFirst ? [shown.header()] : []), ...lines.map((line) => shown.row(line))];
  };
}

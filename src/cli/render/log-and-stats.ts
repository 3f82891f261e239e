import type { GroupStats, LogLine, LogStats } from "../../contract/public/log-api.js";
import { finalState, isTaskLine } from "../../delegation-log/parse-line.js";
import type { TimeZone } from "../../delegation-log/time-zone.js";
import { printable } from "../../util/printable.js";
import type { LogOutputFormat } from "../log/flags.js";
import { formatCount, formatElapsedTime, formatPercent, formatTokens, formatUsd } from "./format.js";
import { createRowAligner, formatCsvRow, renderTable } from "./table.js";

/** Few enough to be in the first page from either source, so that both print the same. */
const ROWS_FOR_WIDTHS = 100;

/** The models or agents of all of a task's runs, in the order of their first use. */
function listRunValues(field: "model" | "agent", line: LogLine): string | undefined {
  return isTaskLine(line) ? [...new Set(line.runs.map((run) => run[field]))].join(",") : line[field];
}

function outcomeText(line: LogLine): string {
  if (line.type === "refusal") return `refused: ${line.code}`;
  if (line.type === "check") return `check ${line.passed ? "passed" : "failed"}`;
  return line.kind ? `${line.state}: ${line.kind}` : (line.state ?? line.type);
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
    { title: "COST", isNumber: true, of: ({ usage }) => formatUsd(usage?.cost_usd) },
    { title: "TOOK", isNumber: true, of: (line) => formatElapsedTime(wallSeconds(line)) },
    { title: "REPO", of: ({ repo }) => repo && String(repo).split("/").at(-1) },
    { title: "LABEL", of: ({ label }) => label ?? "" },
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
  ["checks_passed", ({ checks, passed }): unknown => checks?.passed ?? passed],
  ...nestedFields("changes", "files", "insertions", "deletions"),
  ...nestedFields("usage", "requests", "input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens"),
  ...nestedFields("usage", "total_tokens", "estimated", "cost_usd"),
  ...nestedFields("timings", "wait_seconds", "run_seconds"),
  ["wall_seconds", wallSeconds],
  ...topLevelFields("error"),
];

/** Returns a function that renders one page of the log at a time. The first page also gets the header. */
export function createLogRenderer(format: LogOutputFormat, zone: TimeZone): (lines: LogLine[]) => string[] {
  if (format === "json") return (lines) => lines.map((line) => printable(JSON.stringify(line)));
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

const STATS_COLUMNS: [title: string, of: (row: GroupStats) => string][] = [
  ["TASKS", ({ tasks }): string => formatCount(tasks)],
  ["RUNS", ({ runs }): string => formatCount(runs)],
  ["PASS", ({ pass_rate }): string => formatPercent(pass_rate)],
  ["TOKENS", ({ usage }): string => formatTokens(usage)],
  ["CACHED", ({ cache_hit_rate }): string => formatPercent(cache_hit_rate)],
  ["COST", ({ usage }): string => formatUsd(usage.cost_usd)],
  ["BRANCHES", ({ passing_branches }): string => formatCount(passing_branches)],
  ["COST/BRANCH", (row): string => formatUsd(row.cost_per_passing_branch_usd)],
  ["WAIT p50", ({ wait_seconds }): string => formatElapsedTime(wait_seconds?.median)],
  ["p95", ({ wait_seconds }): string => formatElapsedTime(wait_seconds?.p95)],
  ["RUN p50", ({ run_seconds }): string => formatElapsedTime(run_seconds?.median)],
  ["p95", ({ run_seconds }): string => formatElapsedTime(run_seconds?.p95)],
];

const groupTitle = ({ by, time_zone }: LogStats, name: string): string =>
  by === "day" || by === "hour" ? `${name} (${time_zone})` : name;

export function renderStatsTable(stats: LogStats): string {
  const header = [groupTitle(stats, stats.by.toUpperCase()), ...STATS_COLUMNS.map(([title]) => title)];
  const groups = [...stats.groups, { key: "(all)", ...stats.total }];
  const rows = groups.map((group) => [group.key, ...STATS_COLUMNS.map(([, format]) => format(group))]);
  return renderTable([header, ...rows], [false, ...STATS_COLUMNS.map(() => true)]);
}

function flatten({ usage, wait_seconds, run_seconds, ...row }: GroupStats): Record<string, unknown> {
  return {
    tasks: row.tasks,
    runs: row.runs,
    completed: row.completed,
    failed: row.failed,
    cancelled: row.cancelled,
    pass_rate: row.pass_rate,
    passing_branches: row.passing_branches,
    ...usage,
    cost_usd: usage.cost_usd,
    cache_hit_rate: row.cache_hit_rate,
    cost_per_passing_branch_usd: row.cost_per_passing_branch_usd,
    wait_median_seconds: wait_seconds?.median,
    wait_p95_seconds: wait_seconds?.p95,
    run_median_seconds: run_seconds?.median,
    run_p95_seconds: run_seconds?.p95,
  };
}

/** Without the total, which would spoil a column's sum. */
export function renderStatsCsv(stats: LogStats): string {
  const header = [groupTitle(stats, stats.by), ...Object.keys(flatten(stats.total))];
  return [header, ...stats.groups.map((row) => [row.key, ...Object.values(flatten(row))])].map(formatCsvRow).join("\n");
}

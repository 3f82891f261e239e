import type { GroupStats, LogStats } from "../../contract/public/log-api.js";
import { formatCount, formatElapsedTime, formatPercent, formatTokens, formatUsd } from "./format.js";
import { formatCsvRow, renderTable } from "./table.js";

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

import {
  type GroupStats,
  type LogStats,
  STATS_MERGE_STATUSES,
  type StatsMergeStatus,
} from "../../contract/public/log-api.js";
import { unpricedTokens } from "../../contract/public/unpriced-tokens.js";
import { formatCount, pluralize } from "../../util/format-count.js";
import { formatCost, formatElapsedTime, formatPercent, formatTokens, formatTokensPerSecond } from "./format.js";
import { formatCsvRow, renderTable } from "./table.js";

const STATS_COLUMNS: [title: string, of: (row: GroupStats) => string][] = [
  ["TASKS", ({ tasks }): string => formatCount(tasks)],
  ["RUNS", ({ runs }): string => formatCount(runs)],
  ["PASS", ({ pass_rate }): string => formatPercent(pass_rate)],
  ["TOKENS", ({ usage }): string => formatTokens(usage)],
  ["CACHED", ({ cache_hit_rate }): string => formatPercent(cache_hit_rate)],
  ["TOK/S", ({ tokens_per_second }): string => formatTokensPerSecond(tokens_per_second)],
  ["COST", ({ usage, unpriced_tasks }): string => formatCost(usage.cost_usd, unpriced_tasks > 0)],
  ["BRANCHES", ({ passing_branches }): string => formatCount(passing_branches)],
  ["COST/BRANCH", (row): string => formatCost(row.cost_per_passing_branch_usd, row.unpriced_tasks > 0)],
  ["WAIT p50", ({ wait_seconds }): string => formatElapsedTime(wait_seconds?.median)],
  ["p95", ({ wait_seconds }): string => formatElapsedTime(wait_seconds?.p95)],
  ["RUN p50", ({ run_seconds }): string => formatElapsedTime(run_seconds?.median)],
  ["p95", ({ run_seconds }): string => formatElapsedTime(run_seconds?.p95)],
];

const groupTitle = ({ by, time_zone }: LogStats, name: string): string =>
  by === "day" || by === "hour" ? `${name} (${time_zone})` : name;

/** What the total cost leaves out, if anything. */
function unpricedNote({ usage, tasks, unpriced_tasks, priced_branches, passing_branches }: GroupStats): string {
  if (!usage.unpriced_tokens) return "";
  return [
    `\n\n+ leaves out ${pluralize(usage.unpriced_tokens, "unpriced token")}, in ${formatCount(unpriced_tasks)} of ${pluralize(tasks, "task")}: their model has no price.`,
    `COST/BRANCH counts only the branches that have a cost, ${formatCount(priced_branches)} of ${formatCount(passing_branches)}.`,
  ].join("\n");
}

function workText({ work }: GroupStats, status: StatsMergeStatus): string {
  const { tasks, cost_usd, unpriced_tasks } = work[status];
  return cost_usd === undefined
    ? formatCount(tasks)
    : `${formatCount(tasks)} (${formatCost(cost_usd, unpriced_tasks > 0)})`;
}

/** What became of the work. The last two columns are there only if they count something. */
function renderWorkTable(title: string, groups: (GroupStats & { key: string })[]): string {
  const statuses = STATS_MERGE_STATUSES.filter(
    (status) => !["unknown", "no_branch"].includes(status) || groups.some(({ work }) => work[status].tasks > 0),
  );
  const header = [title, ...statuses.map((status) => status.replace("_", " ").toUpperCase())];
  const rows = groups.map((group) => [group.key, ...statuses.map((status) => workText(group, status))]);
  return renderTable([header, ...rows], [false, ...statuses.map(() => true)]);
}

export function renderStatsTable(stats: LogStats): string {
  const title = groupTitle(stats, stats.by.toUpperCase());
  const header = [title, ...STATS_COLUMNS.map(([name]) => name)];
  const groups = [...stats.groups, { key: "(all)", ...stats.total }];
  const rows = groups.map((group) => [group.key, ...STATS_COLUMNS.map(([, format]) => format(group))]);
  const table = renderTable([header, ...rows], [false, ...STATS_COLUMNS.map(() => true)]);
  const work = stats.total.tasks > 0 ? `\n\n${renderWorkTable(title, groups)}` : "";
  return table + unpricedNote(stats.total) + work;
}

function flatten({ usage, wait_seconds, run_seconds, ...row }: GroupStats): Record<string, unknown> {
  const { unpriced_tokens: _, ...counts } = usage;
  return {
    tasks: row.tasks,
    runs: row.runs,
    completed: row.completed,
    failed: row.failed,
    cancelled: row.cancelled,
    pass_rate: row.pass_rate,
    passing_branches: row.passing_branches,
    ...counts,
    cost_usd: usage.cost_usd,
    cache_hit_rate: row.cache_hit_rate,
    cost_per_passing_branch_usd: row.cost_per_passing_branch_usd,
    wait_median_seconds: wait_seconds?.median,
    wait_p95_seconds: wait_seconds?.p95,
    run_median_seconds: run_seconds?.median,
    run_p95_seconds: run_seconds?.p95,
    priced_branches: row.priced_branches,
    unpriced_tasks: row.unpriced_tasks,
    unpriced_tokens: unpricedTokens(usage),
    tokens_per_second: row.tokens_per_second,
    ...Object.fromEntries(
      STATS_MERGE_STATUSES.flatMap((status) => [
        [`${status}_tasks`, row.work[status].tasks],
        [`${status}_cost_usd`, row.work[status].cost_usd],
      ]),
    ),
  };
}

/** Without the total, which would spoil a column's sum. */
export function renderStatsCsv(stats: LogStats): string {
  const header = [groupTitle(stats, stats.by), ...Object.keys(flatten(stats.total))];
  return [header, ...stats.groups.map((row) => [row.key, ...Object.values(flatten(row))])].map(formatCsvRow).join("\n");
}

import type { Figures, Stats } from "../../contract/public/log-api.js";
import { type Column, countText, csvRow, percentText, secondsText, Table, tokensText, usdText } from "./cells.js";

type Row = Stats["groups"][number];

const FIGURES: [title: string, of: (row: Figures) => string][] = [
  ["TASKS", ({ tasks }): string => countText(tasks)],
  ["RUNS", ({ runs }): string => countText(runs)],
  ["PASS", ({ pass_rate }): string => percentText(pass_rate)],
  ["TOKENS", ({ usage }): string => tokensText(usage)],
  ["CACHED", ({ cache_hit_rate }): string => percentText(cache_hit_rate)],
  ["COST", ({ usage }): string => usdText(usage.cost_usd)],
  ["BRANCHES", ({ passing_branches }): string => countText(passing_branches)],
  ["COST/BRANCH", (row): string => usdText(row.cost_per_passing_branch_usd)],
  ["WAIT p50", ({ wait_seconds }): string => secondsText(wait_seconds?.median)],
  ["p95", ({ wait_seconds }): string => secondsText(wait_seconds?.p95)],
  ["RUN p50", ({ run_seconds }): string => secondsText(run_seconds?.median)],
  ["p95", ({ run_seconds }): string => secondsText(run_seconds?.p95)],
];

const titleOf = ({ by, time_zone }: Stats, name: string): string =>
  by === "day" || by === "hour" ? `${name} (${time_zone})` : name;

export function statsTable(stats: Stats): string {
  const columns: Column<Row>[] = [
    { title: titleOf(stats, stats.by.toUpperCase()), of: ({ key }) => key },
    ...FIGURES.map(([title, of]) => ({ title, of, isNumber: true })),
  ];
  const rows = [...stats.groups, { key: "(all)", ...stats.total }];
  const table = new Table(columns, rows);
  return [table.header(), ...rows.map((row) => table.row(row))].join("\n");
}

function flatten({ usage, wait_seconds, run_seconds, ...row }: Figures): Record<string, unknown> {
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
export function statsCsv(stats: Stats): string {
  const header = [titleOf(stats, stats.by), ...Object.keys(flatten(stats.total))];
  return [header, ...stats.groups.map((row) => [row.key, ...Object.values(flatten(row))])].map(csvRow).join("\n");
}

import type { VNode } from "preact";
import type { GroupStats, LogStats } from "../../contract/public/log-api.js";
import { BarPlot, type PlotSeries } from "../components/bar-plot.js";
import { FilterSelect } from "../components/filter-select.js";
import { Card, Note, Page, StatTiles, Table, WhenLoaded } from "../components/layout.js";
import { EquivalentCliCommand, LogFilterControls, readLogFilter } from "../components/log-filters.js";
import {
  baseName,
  escapeInvisible,
  formatCompactNumber,
  formatCost,
  formatCount,
  formatElapsedTime,
  formatPercent,
  formatSpeed,
  formatUsd,
  NO_VALUE_TEXT,
  pluralize,
} from "../data/format.js";
import { bucketUnit, buildTimeBuckets, choiceIfValid, PERIODS, type TimeBucket } from "../data/periods.js";
import { linkTo, type UrlQuery } from "../data/route.js";
import { SLOW_POLL_MS, useApiCall } from "../data/use-loaded-data.js";

const GROUPINGS = { model: "Model", agent: "Agent", user: "User", repo: "Repository", day: "Day", hour: "Hour" };

const OUTCOMES: PlotSeries[] = [
  { name: "Completed", colour: "--plot-good", value: ({ completed }) => completed },
  { name: "Failed", colour: "--plot-bad", value: ({ failed }) => failed },
  { name: "Cancelled", colour: "--plot-plain", value: ({ cancelled }) => cancelled },
];
const SPEND: PlotSeries[] = [{ name: "Cost", colour: "--hue-0", value: ({ usage }) => usage.cost_usd ?? 0 }];
const TOKENS: PlotSeries[] = [
  { name: "Input", colour: "--hue-0", value: ({ usage }) => usage.input_tokens + usage.cache_write_tokens },
  { name: "Cached", colour: "--hue-1", value: ({ usage }) => usage.cache_read_tokens },
  { name: "Output", colour: "--hue-2", value: ({ usage }) => usage.output_tokens },
];

function Overview({ total, buckets }: { total: GroupStats; buckets: TimeBucket[] }): VNode {
  const { usage } = total;
  const perBranch = total.cost_per_passing_branch_usd;
  const branches = total.priced_branches < total.passing_branches ? "priced passing" : "passing";
  return (
    <>
      <StatTiles
        tiles={[
          ["Tasks", formatCount(total.tasks), pluralize(total.runs, "run")],
          ["Pass rate", formatPercent(total.pass_rate), `${formatCount(total.failed)} failed`],
          [
            "Cost",
            formatCost(usage.cost_usd, usage.unpriced_tokens),
            perBranch === undefined ? undefined : `${formatUsd(perBranch)} a ${branches} branch`,
          ],
          [
            "Tokens",
            formatCount(usage.total_tokens),
            total.cache_hit_rate === undefined ? undefined : `${formatPercent(total.cache_hit_rate)} of input cached`,
          ],
        ]}
      />
      {usage.unpriced_tokens !== undefined && (
        <Note>
          Cost and spend leave out {pluralize(usage.unpriced_tokens, "token")} in{" "}
          {pluralize(total.unpriced_tasks, "task")}, whose model has no price.
        </Note>
      )}
      <div class="plots">
        <BarPlot title="Outcomes" buckets={buckets} series={OUTCOMES} format={formatCount} whole />
        {usage.cost_usd !== undefined && <BarPlot title="Spend" buckets={buckets} series={SPEND} format={formatUsd} />}
        <BarPlot title="Tokens" buckets={buckets} series={TOKENS} format={formatCompactNumber} whole />
      </div>
    </>
  );
}

function medianWithP95(seconds: GroupStats["run_seconds"]): VNode | string {
  if (!seconds) return NO_VALUE_TEXT;
  return (
    <>
      {formatElapsedTime(seconds.median)}
      <small>p95 {formatElapsedTime(seconds.p95)}</small>
    </>
  );
}

function Breakdown({ stats: { by, groups, damaged }, query }: { stats: LogStats; query: UrlQuery }): VNode {
  const name = (key: string): VNode =>
    by === "day" || by === "hour" ? (
      <b>{key.replace("T", " ")}</b>
    ) : (
      <a href={linkTo("history", { ...query, by: undefined, [by]: key })} title={key}>
        {escapeInvisible(by === "repo" ? baseName(key) : key)}
      </a>
    );
  return (
    <>
      <Table
        rows={groups}
        keyOf={({ key }): string => key}
        empty="No task ended in this period."
        columns={[
          { title: GROUPINGS[by], cell: ({ key }) => name(key) },
          { title: "Tasks", kind: "number", cell: ({ tasks }) => formatCount(tasks) },
          { title: "Failed", kind: "number", cell: ({ failed }) => formatCount(failed) },
          { title: "Pass rate", kind: "number", cell: ({ pass_rate }) => formatPercent(pass_rate) },
          { title: "Tokens", kind: "number", cell: ({ usage }) => formatCount(usage.total_tokens) },
          { title: "Cached", kind: "number", cell: ({ cache_hit_rate }) => formatPercent(cache_hit_rate) },
          { title: "Tokens/s", kind: "number", cell: ({ tokens_per_second }) => formatSpeed(tokens_per_second) },
          { title: "Cost", kind: "number", cell: ({ usage }) => formatCost(usage.cost_usd, usage.unpriced_tokens) },
          {
            title: "Per passing branch",
            kind: "number",
            cell: (group) => formatCost(group.cost_per_passing_branch_usd, group.usage.unpriced_tokens),
          },
          { title: "Median wait", kind: "number", cell: ({ wait_seconds }) => medianWithP95(wait_seconds) },
          { title: "Median run", kind: "number", cell: ({ run_seconds }) => medianWithP95(run_seconds) },
        ]}
      />
      {damaged > 0 && <Note>Skipped {pluralize(damaged, "damaged line")} of the log.</Note>}
    </>
  );
}

export function UsagePage({ query }: { query: UrlQuery }): VNode {
  const period = choiceIfValid(PERIODS, query.period) ?? "today";
  const by = choiceIfValid(GROUPINGS, query.by) ?? "model";
  const filter = readLogFilter(query, period);
  const refresh = { every: 2 * SLOW_POLL_MS, live: true };
  const overTime = useApiCall("get_stats", { ...filter, by: bucketUnit(period) }, refresh);
  const grouped = useApiCall("get_stats", { ...filter, by }, refresh);
  const aside = <span class="muted">{escapeInvisible(`${PERIODS[period]}, in ${filter.time_zone} time`)}</span>;
  return (
    <Page title="Usage" aside={aside}>
      <LogFilterControls filter={filter} />
      <WhenLoaded loaded={overTime}>
        {(stats): VNode => <Overview total={stats.total} buckets={buildTimeBuckets(period, stats)} />}
      </WhenLoaded>
      <Card title="Breakdown" aside={<FilterSelect name="by" label="By" value={by} choices={GROUPINGS} />}>
        <WhenLoaded loaded={grouped}>
          {(stats): VNode => <Breakdown stats={stats} query={{ ...query, period }} />}
        </WhenLoaded>
      </Card>
      <EquivalentCliCommand command={`stats --by ${by}`} filter={filter} />
    </Page>
  );
}

import type { VNode } from "preact";
import type { Figures, Stats } from "../../contract/public/log-api.js";
import { baseName, compact, count, counted, dollars, duration, NONE, percent, visible } from "../data/format.js";
import { SLOW_MS, useCall } from "../data/load.js";
import { type Bucket, bucketsOf, oneOf, PERIODS, type Period, startsOf, TIME_ZONE } from "../data/periods.js";
import { linkTo, type Query } from "../data/route.js";
import { Choice } from "../parts/fields.js";
import { Card, Note, Page, Tiles, When } from "../parts/layout.js";
import { BarPlot, type Series } from "../parts/plot.js";
import { Table } from "../parts/table.js";

const GROUPINGS = { model: "Model", agent: "Agent", user: "User", repo: "Repository", day: "Day", hour: "Hour" };

const OUTCOMES: Series[] = [
  { name: "Completed", colour: "--plot-good", value: ({ completed }) => completed },
  { name: "Failed", colour: "--plot-bad", value: ({ failed }) => failed },
  { name: "Cancelled", colour: "--plot-plain", value: ({ cancelled }) => cancelled },
];
const SPEND: Series[] = [{ name: "Cost", colour: "--hue-0", value: ({ usage }) => usage.cost_usd ?? 0 }];
const TOKENS: Series[] = [
  { name: "Input", colour: "--hue-0", value: ({ usage }) => usage.input_tokens + usage.cache_write_tokens },
  { name: "Cached", colour: "--hue-1", value: ({ usage }) => usage.cache_read_tokens },
  { name: "Output", colour: "--hue-2", value: ({ usage }) => usage.output_tokens },
];

function Overview({ total, buckets }: { total: Figures; buckets: Bucket[] }): VNode {
  const { usage } = total;
  const perBranch = total.cost_per_passing_branch_usd;
  return (
    <>
      <Tiles
        tiles={[
          ["Tasks", count(total.tasks), counted(total.runs, "run")],
          ["Pass rate", percent(total.pass_rate), `${count(total.failed)} failed`],
          [
            "Cost",
            dollars(usage.cost_usd),
            perBranch === undefined ? undefined : `${dollars(perBranch)} a passing branch`,
          ],
          ["Tokens", compact(usage.total_tokens), `${percent(total.cache_hit_rate ?? 0)} of input cached`],
        ]}
      />
      <div class="plots">
        <Card title="Outcomes">
          <BarPlot title="Outcomes" buckets={buckets} series={OUTCOMES} format={count} whole />
        </Card>
        {usage.cost_usd !== undefined && (
          <Card title="Spend">
            <BarPlot title="Spend" buckets={buckets} series={SPEND} format={dollars} />
          </Card>
        )}
        <Card title="Tokens">
          <BarPlot title="Tokens" buckets={buckets} series={TOKENS} format={compact} whole />
        </Card>
      </div>
    </>
  );
}

function spread(seconds: Figures["run_seconds"]): VNode | string {
  if (!seconds) return NONE;
  return (
    <>
      {duration(seconds.median)}
      <small>p95 {duration(seconds.p95)}</small>
    </>
  );
}

function Breakdown({ stats: { by, groups, damaged }, period }: { stats: Stats; period: Period }): VNode {
  const name = (key: string): VNode =>
    by === "day" || by === "hour" ? (
      <b>{key.replace("T", " ")}</b>
    ) : (
      <a href={linkTo("history", { period, [by]: key })} title={key}>
        {visible(by === "repo" ? baseName(key) : key)}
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
          { title: "Tasks", kind: "number", cell: ({ tasks }) => count(tasks) },
          { title: "Failed", kind: "number", cell: ({ failed }) => count(failed) },
          { title: "Pass rate", kind: "number", cell: ({ pass_rate }) => percent(pass_rate) },
          { title: "Tokens", kind: "number", cell: ({ usage }) => count(usage.total_tokens) },
          { title: "Cached", kind: "number", cell: ({ cache_hit_rate }) => percent(cache_hit_rate) },
          { title: "Cost", kind: "number", cell: ({ usage }) => dollars(usage.cost_usd) },
          { title: "Per passing branch", kind: "number", cell: (group) => dollars(group.cost_per_passing_branch_usd) },
          { title: "Median wait", kind: "number", cell: ({ wait_seconds }) => spread(wait_seconds) },
          { title: "Median run", kind: "number", cell: ({ run_seconds }) => spread(run_seconds) },
        ]}
      />
      {damaged > 0 && <Note>Passed over {counted(damaged, "damaged line")} of the log.</Note>}
    </>
  );
}

export function Usage({ query }: { query: Query }): VNode {
  const period = oneOf(PERIODS, query.period) ?? "24h";
  const by = oneOf(GROUPINGS, query.by) ?? "model";
  const starts = startsOf(period, new Date());
  const filter = { since: starts[0]?.toISOString(), time_zone: TIME_ZONE };
  const overTime = useCall("get_stats", { ...filter, by: period === "24h" ? "hour" : "day" }, { every: SLOW_MS });
  const grouped = useCall("get_stats", { ...filter, by }, { every: SLOW_MS });
  return (
    <Page title="Usage" aside={<Choice name="period" label="Period" value={period} choices={PERIODS} />}>
      <When loaded={overTime}>
        {(stats): VNode => <Overview total={stats.total} buckets={bucketsOf(starts, stats)} />}
      </When>
      <Card title="Breakdown" aside={<Choice name="by" label="By" value={by} choices={GROUPINGS} />}>
        <When loaded={grouped}>{(stats): VNode => <Breakdown stats={stats} period={period} />}</When>
      </Card>
    </Page>
  );
}

import type { VNode } from "preact";
import type { GpuHistory, GpuSpan } from "../../contract/public/active-tasks-and-gpu-history-api.js";
import { FilterSelect } from "../components/filter-select.js";
import { type GanttBar, GanttChart } from "../components/gantt-chart.js";
import { Card, Legend, Note, Table, WhenLoaded } from "../components/layout.js";
import {
  formatDateTime,
  formatDay,
  formatElapsedTime,
  formatHourMinute,
  formatTimeOfDay,
  NO_VALUE_TEXT,
  secondsBetween,
} from "../data/format.js";
import { choiceIfValid, HOUR_MS } from "../data/periods.js";
import type { UrlQuery } from "../data/route.js";
import { useApiCall } from "../data/use-loaded-data.js";

const GPU_PERIODS = { "1h": "Last hour", "6h": "Last 6 hours", "24h": "Last 24 hours", "7d": "Last 7 days" };
const GPUS_MS = 5000;
const HUES = 6;

const holderOf = ({ models }: GpuSpan): string => models.join(" + ") || "a removed model";

function Lanes({ history }: { history: GpuHistory }): VNode {
  const { spans, gpus, truncated } = history;
  const holders = [...new Set(spans.map(holderOf))].sort();
  const hueOf = (holder: string): string => `hue-${holders.indexOf(holder) % HUES}`;
  const toBar = (span: GpuSpan): GanttBar => {
    const holder = holderOf(span);
    const users = span.users.length > 0 ? ` for ${span.users.join(", ")}` : "";
    return {
      from: Date.parse(span.from),
      to: Date.parse(span.to),
      tone: `${hueOf(holder)} ${span.state}`,
      text: span.state === "working" ? `${holder}${users}` : span.state,
      title: `${holder}, ${span.state}${users}: ${formatElapsedTime(secondsBetween(span.from, span.to))} from ${formatDateTime(span.from)}`,
    };
  };
  // The axis begins with the first span, or a young history would be a sliver.
  const [from, to] = [Date.parse(spans[0]?.from ?? history.from), Date.parse(history.to)];
  const lanes = gpus.map((gpu) => ({
    name: `GPU ${gpu}`,
    bars: spans.filter((span) => span.gpus.includes(gpu)).map(toBar),
  }));
  const timeIn = (holder: string, ...states: GpuSpan["state"][]): string => {
    const own = spans.filter((span) => holderOf(span) === holder && states.includes(span.state));
    return formatElapsedTime(own.reduce((sum, span) => sum + secondsBetween(span.from, span.to), 0));
  };
  const listOf = (holder: string, pick: (span: GpuSpan) => (string | number)[]): string =>
    [...new Set(spans.filter((span) => holderOf(span) === holder).flatMap(pick))].sort().join(", ") || NO_VALUE_TEXT;
  const tick = to - from > 72 * HOUR_MS ? formatDay : to - from > HOUR_MS / 6 ? formatHourMinute : formatTimeOfDay;
  return (
    <>
      <GanttChart from={from} to={to} lanes={lanes} tick={tick} />
      <Legend
        entries={[
          ["key loading", "loading or unloading"],
          ["key", "working"],
          ["key idle", "loaded, idle"],
        ]}
      />
      <Table
        rows={holders}
        keyOf={(holder): string => holder}
        empty="No model held a GPU in this period."
        columns={[
          {
            title: "Held by",
            cell: (holder) => (
              <b>
                <i class={hueOf(holder)} />
                {holder}
              </b>
            ),
          },
          { title: "GPUs", cell: (holder) => listOf(holder, (span) => span.gpus) },
          { title: "For", cell: (holder) => listOf(holder, (span) => span.users) },
          { title: "Working", kind: "number", cell: (holder) => timeIn(holder, "working") },
          { title: "Idle", kind: "number", cell: (holder) => timeIn(holder, "idle") },
          { title: "Loading", kind: "number", cell: (holder) => timeIn(holder, "loading", "unloading") },
        ]}
      />
      {truncated && <Note>Only the newest part of this period is shown.</Note>}
    </>
  );
}

/** Who held each GPU. A host with no local model has no such card. */
export function GpuHistoryCard({ query }: { query: UrlQuery }): VNode | null {
  const chosen = choiceIfValid(GPU_PERIODS, query.gpus);
  const period = chosen ?? "24h";
  const loaded = useApiCall("gpu_history", { period }, { every: GPUS_MS });
  if (!chosen && !loaded.error && !loaded.data?.gpus.length) return null;
  return (
    <Card title="GPUs" aside={<FilterSelect name="gpus" label="Period" value={period} choices={GPU_PERIODS} />}>
      <WhenLoaded loaded={loaded}>{(history): VNode => <Lanes history={history} />}</WhenLoaded>
    </Card>
  );
}

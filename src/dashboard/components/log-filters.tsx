import type { VNode } from "preact";
import { FAILURE_KINDS, type FailureKind } from "../../contract/errors.js";
import type { StatsRequest } from "../../contract/public/log-api.js";
import { shellQuote } from "../../util/shell-quote.js";
import { escapeInvisible, underscoresToSpaces } from "../data/format.js";
import { BROWSER_TIME_ZONE, choiceIfValid, PERIODS, type Period, periodToFilter } from "../data/periods.js";
import type { UrlQuery } from "../data/route.js";
import { useApiCall } from "../data/use-loaded-data.js";
import { FilterSelect } from "./filter-select.js";

const STATES = { completed: "Completed", failed: "Failed", cancelled: "Cancelled" };
const KINDS = Object.fromEntries(FAILURE_KINDS.map((kind) => [kind, underscoresToSpaces(kind)])) as Record<
  FailureKind,
  string
>;
const NAMED = { user: "User", model: "Model", agent: "Agent", repo: "Repository" } as const;
const ZONES = Object.fromEntries(
  [BROWSER_TIME_ZONE, "UTC", ...Intl.supportedValuesOf("timeZone")].map((zone) => [zone, zone]),
);

export type LogFilter = Omit<StatsRequest, "by" | "names"> & { time_zone: string };

/** The address's filters, as `read_log` and `get_stats` take them. */
export function readLogFilter(query: UrlQuery, period: Period | undefined): LogFilter {
  const { user, model, agent, repo, zone = BROWSER_TIME_ZONE } = query;
  const [state, kind] = [choiceIfValid(STATES, query.state), choiceIfValid(KINDS, query.kind)];
  return { ...periodToFilter(period), time_zone: zone, user, model, agent, repo, state, kind };
}

/** The names on offer are those that the log has in the period. */
export function LogFilterControls({ filter, allTime }: { filter: LogFilter; allTime?: boolean }): VNode {
  const { since, until, time_zone } = filter;
  const names = useApiCall("get_stats", { since, until, time_zone, names: true }, { live: true }).data?.names;
  const select = (field: keyof typeof NAMED): VNode => {
    const choices = Object.fromEntries(names?.[field].map((name) => [name, escapeInvisible(name)]) ?? []);
    return <FilterSelect name={field} label={NAMED[field]} value={filter[field]} choices={choices} any="Any" />;
  };
  return (
    <search class="filters">
      <FilterSelect
        name="period"
        label="Period"
        value={since ?? "all"}
        choices={allTime ? { ...PERIODS, all: "All time" } : PERIODS}
      />
      <FilterSelect name="zone" label="Time zone" value={time_zone} choices={ZONES} />
      {(Object.keys(NAMED) as (keyof typeof NAMED)[]).map(select)}
      <FilterSelect name="state" label="State" value={filter.state} choices={STATES} any="Any" />
      <FilterSelect name="kind" label="Failure" value={filter.kind} choices={KINDS} any="Any" />
    </search>
  );
}

export function EquivalentCliCommand({ command, filter }: { command: string; filter: LogFilter }): VNode {
  const flags = Object.entries(filter).flatMap(([name, value]) =>
    value ? `--${name.replace("_", "-")} ${shellQuote(value)}` : [],
  );
  return (
    <p class="note">
      On the command line: <code>{escapeInvisible(["agentbox", command, ...flags].join(" "))}</code>
    </p>
  );
}

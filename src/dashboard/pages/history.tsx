import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { LogLine, LogPage } from "../../contract/public/log-api.js";
import { secondsExcludingWaits, withMatchingRuns } from "../../contract/public/log-line-figures.js";
import { unpricedTokensOfRuns } from "../../contract/public/unpriced-tokens.js";
import { Badge, ChangeCounts, ModelAndAgent, RepoName, StateBadge, TaskLink } from "../components/badges-and-links.js";
import { Note, Page, Table, WhenLoaded } from "../components/layout.js";
import { EquivalentCliCommand, type LogFilter, LogFilterControls, readLogFilter } from "../components/log-filters.js";
import { VerdictBadge } from "../components/review-item-status.js";
import type { DashboardApi } from "../data/api.js";
import {
  formatCost,
  formatCount,
  formatDateTime,
  formatElapsedTime,
  NO_VALUE_TEXT,
  pluralize,
} from "../data/format.js";
import { choiceIfValid, PERIODS } from "../data/periods.js";
import { readLogLines } from "../data/read-log.js";
import { linkTo, type UrlQuery } from "../data/route.js";
import { SLOW_POLL_MS, useApiCall, useLoadedData } from "../data/use-loaded-data.js";

const PAGE_LINES = 50;
/** A period moves on also while nothing ends. */
const REFRESH = { every: 2 * SLOW_POLL_MS, live: true };

type Lines = LogPage & { cleanedUp: Set<string | undefined> };

async function read(api: DashboardApi, signal: AbortSignal, filter: LogFilter, wanted: number): Promise<Lines> {
  const page = await readLogLines(api, signal, { ...filter, type: "delegation" }, wanted);
  const since = page.lines.at(-1)?.ts;
  const cleanups = since
    ? await readLogLines(api, signal, { type: "cleanup", user: filter.user, since }, Number.MAX_SAFE_INTEGER)
    : page;
  const lines = page.lines.map((line) => withMatchingRuns(line, filter));
  return { ...page, lines, cleanedUp: new Set(cleanups.lines.map(({ branch }) => branch)) };
}

function Outcome({ line }: { line: LogLine }): VNode {
  const { checks, kind, commit, review_flags = [] } = line;
  return (
    <span class="badges">
      {kind !== "checks_failed" && <StateBadge {...line} />}
      {(checks || commit) && <VerdictBadge verdict={checks ? (checks.passed ? "passed" : "failed") : "unverified"} />}
      {review_flags.length > 0 && <Badge tone="warn" text={pluralize(review_flags.length, "flag")} />}
    </span>
  );
}

function Branch({ line: { branch, changes }, isGone }: { line: LogLine; isGone: boolean }): VNode {
  return (
    <>
      {branch && !isGone ? branch : <span class="muted">{branch ? "Cleaned up" : NO_VALUE_TEXT}</span>}
      {changes?.files ? (
        <small>
          <ChangeCounts changes={changes} />
        </small>
      ) : null}
    </>
  );
}

const listOfRuns = ({ runs = [] }: LogLine, field: "model" | "agent"): string =>
  [...new Set(runs.map((run) => run[field]))].join(", ");

function LineTable({ filter }: { filter: LogFilter }): VNode {
  const [wanted, setWanted] = useState(PAGE_LINES);
  const loaded = useLoadedData<Lines>("lines", (api, signal) => read(api, signal, filter, wanted), {
    ...REFRESH,
    on: wanted,
  });
  return (
    <WhenLoaded loaded={loaded}>
      {({ lines, more, damaged, cleanedUp }): VNode => (
        <>
          <Table
            rows={lines}
            keyOf={({ id }): string => id}
            empty="No finished task matches these filters."
            columns={[
              { title: "Task", cell: (line) => <TaskLink {...line} /> },
              { title: "Outcome at the time", kind: "wide", cell: (line) => <Outcome line={line} /> },
              { title: "Branch", cell: (line) => <Branch line={line} isGone={cleanedUp.has(line.branch)} /> },
              {
                title: "Model",
                cell: (line) => <ModelAndAgent model={listOfRuns(line, "model")} agent={listOfRuns(line, "agent")} />,
              },
              {
                title: "Repository",
                cell: ({ repo, user }) => (
                  <>
                    <RepoName path={repo} />
                    <small>{user}</small>
                  </>
                ),
              },
              {
                title: "Tokens",
                kind: "number",
                cell: ({ usage }) => (usage ? formatCount(usage.total_tokens) : NO_VALUE_TEXT),
              },
              {
                title: "Cost",
                kind: "number",
                cell: (line) => formatCost(line.usage?.cost_usd, unpricedTokensOfRuns(line)),
              },
              {
                title: "Took",
                kind: "number",
                cell: ({ timings }) => formatElapsedTime(timings && secondsExcludingWaits(timings)),
              },
              { title: "Ended", kind: "number", cell: ({ ts }) => formatDateTime(ts, filter.time_zone) },
            ]}
          />
          {damaged > 0 && <Note>Skipped {pluralize(damaged, "damaged line")} of the log.</Note>}
          {more && (
            <button type="button" class="more" onClick={(): void => setWanted(lines.length + PAGE_LINES)}>
              Show older tasks
            </button>
          )}
        </>
      )}
    </WhenLoaded>
  );
}

function Total({ filter }: { filter: LogFilter }): VNode | null {
  const total = useApiCall("get_stats", filter, REFRESH).data?.total;
  if (!total?.tasks) return null;
  const { total_tokens, cost_usd, unpriced_tokens } = total.usage;
  const figures = [
    pluralize(total.tasks, "task"),
    pluralize(total_tokens, "token"),
    ...(cost_usd === undefined ? [] : [formatCost(cost_usd, unpriced_tokens)]),
  ];
  return (
    <p class="total">
      <b>In all: {figures.join(", ")}.</b>{" "}
      {(filter.model || filter.agent) && "Tokens and costs are those of the matching runs alone."}
    </p>
  );
}

export function HistoryPage({ query }: { query: UrlQuery }): VNode {
  const filter = readLogFilter(
    query,
    query.period === "all" ? undefined : (choiceIfValid(PERIODS, query.period) ?? "7d"),
  );
  const isFiltered = Object.keys(query).length > 0;
  return (
    <Page title="History" aside={isFiltered && <a href={linkTo("history")}>Clear the filters</a>}>
      <LogFilterControls filter={filter} allTime />
      <div class="card">
        <Total filter={filter} />
        <LineTable key={JSON.stringify(filter)} filter={filter} />
      </div>
      <EquivalentCliCommand command="log --type delegation" filter={filter} />
    </Page>
  );
}

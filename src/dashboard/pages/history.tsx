import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { FAILURE_KINDS } from "../../contract/errors.js";
import type { Request } from "../../contract/public/api.js";
import type { LogLine, LogPage } from "../../contract/public/log-api.js";
import type { Api } from "../data/api.js";
import { compact, counted, dollars, duration, moment, NONE, visible, words } from "../data/format.js";
import { useCall, useLoad } from "../data/load.js";
import { oneOf, PERIODS, type Period, startsOf } from "../data/periods.js";
import { linkTo, type Query } from "../data/route.js";
import { Choice } from "../parts/fields.js";
import { Badge, Pairing, Repo, StateBadge, TaskLink } from "../parts/labels.js";
import { Note, Page, When } from "../parts/layout.js";
import { Table } from "../parts/table.js";

const PAGE_LINES = 50;
const STATES = { completed: "Completed", failed: "Failed", cancelled: "Cancelled" };
const KINDS = Object.fromEntries(FAILURE_KINDS.map((kind) => [kind, words(kind)])) as Record<
  (typeof FAILURE_KINDS)[number],
  string
>;
const NAMED = { model: "Model", agent: "Agent", repo: "Repository", user: "User" } as const;

const sinceOf = (period: Period | undefined): string | undefined =>
  period && startsOf(period, new Date())[0]?.toISOString();

/** Reads on until there are `wanted` lines, since a page of a filtered log may be short. */
async function readLines(
  api: Api,
  signal: AbortSignal,
  request: Request<"read_log">,
  wanted: number,
  last?: LogPage,
): Promise<LogPage> {
  let all = last;
  while (!all || (all.more && all.lines.length < wanted)) {
    const before: LogLine[] = all?.lines ?? [];
    const page: LogPage = await api(
      "read_log",
      { ...request, limit: wanted - before.length, cursor: all?.cursor },
      signal,
    );
    all = { ...page, lines: [...before, ...page.lines], damaged: (all?.damaged ?? 0) + page.damaged };
  }
  return all;
}

/** Offers the names that the log has in the period. */
function NameChoices({ query, since }: { query: Query; since?: string }): VNode {
  const names = useCall("get_stats", { since, names: true }).data?.names;
  return (
    <>
      {(Object.keys(NAMED) as (keyof typeof NAMED)[]).map((field) => {
        const choices = Object.fromEntries(names?.[field].map((name) => [name, visible(name)]) ?? []);
        return (
          <Choice key={field} name={field} label={NAMED[field]} value={query[field]} choices={choices} any="Any" />
        );
      })}
    </>
  );
}

function Outcome({ line }: { line: LogLine }): VNode {
  const flags = line.review_flags?.length;
  return (
    <span class="badges">
      <StateBadge {...line} />
      {flags ? <Badge tone="warn" text={counted(flags, "flag")} /> : null}
    </span>
  );
}

function Lines({ request }: { request: Request<"read_log"> }): VNode {
  const [wanted, setWanted] = useState(PAGE_LINES);
  const loaded = useLoad<LogPage>("lines", (api, signal, last) => readLines(api, signal, request, wanted, last), {
    on: wanted,
  });
  return (
    <When loaded={loaded}>
      {({ lines, more, damaged }): VNode => (
        <>
          <Table
            rows={lines}
            keyOf={({ id }): string => id}
            empty="No task that has ended fits these filters."
            columns={[
              { title: "Task", cell: (line) => <TaskLink {...line} /> },
              { title: "Outcome", kind: "wide", cell: (line) => <Outcome line={line} /> },
              { title: "Model", cell: (line) => <Pairing {...line} /> },
              { title: "Repository", cell: ({ repo }) => <Repo path={repo} /> },
              { title: "User", cell: ({ user }) => user },
              { title: "Tokens", kind: "number", cell: ({ usage }) => (usage ? compact(usage.total_tokens) : NONE) },
              { title: "Cost", kind: "number", cell: ({ usage }) => dollars(usage?.cost_usd) },
              { title: "Took", kind: "number", cell: ({ timings }) => duration(timings?.wall_seconds) },
              { title: "Ended", kind: "number", cell: ({ ts }) => moment(ts) },
            ]}
          />
          {damaged > 0 && <Note>Passed over {counted(damaged, "damaged line")} of the log.</Note>}
          {more && (
            <button type="button" class="more" onClick={(): void => setWanted(lines.length + PAGE_LINES)}>
              Show older tasks
            </button>
          )}
        </>
      )}
    </When>
  );
}

export function History({ query }: { query: Query }): VNode {
  const { model, agent, repo, user } = query;
  const period = query.period === "all" ? undefined : (oneOf(PERIODS, query.period) ?? "7d");
  const [state, kind, since] = [oneOf(STATES, query.state), oneOf(KINDS, query.kind), sinceOf(period)];
  const request = { type: "delegation", since, state, kind, model, agent, repo, user } as const;
  const isFiltered = Object.keys(query).length > 0;
  return (
    <Page title="History" aside={isFiltered && <a href={linkTo("history")}>Clear the filters</a>}>
      <search class="filters">
        <Choice name="period" label="Period" value={period ?? "all"} choices={{ ...PERIODS, all: "All time" }} />
        <Choice name="state" label="State" value={state} choices={STATES} any="Any" />
        <Choice name="kind" label="Failure" value={kind} choices={KINDS} any="Any" />
        <NameChoices query={query} since={since} />
      </search>
      <div class="card">
        <Lines key={JSON.stringify(request)} request={request} />
      </div>
    </Page>
  );
}

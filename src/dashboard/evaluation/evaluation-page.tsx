import type { VNode } from "preact";
import type { EvaluationReport, EvaluationTryRow, ModelEscalationOrder } from "../../contract/public/evaluation-api.js";
import {
  describeComparisons,
  formatEscalationFlags,
  formatFailureKindCounts,
  nameOfPair,
} from "../../contract/public/evaluation-text.js";
import { CancelBatchButton } from "../actions/cancel.js";
import { Badge, ModelAndAgent, RepoName, StateBadge } from "../components/badges-and-links.js";
import { Card, Disclosure, NameValueList, Note, Page, Table, Warnings, WhenLoaded } from "../components/layout.js";
import {
  baseName,
  escapeInvisible,
  formatCount,
  formatDateTime,
  formatPercent,
  formatUsd,
  NO_VALUE_TEXT,
  pluralize,
  underscoresToSpaces,
} from "../data/format.js";
import { linkTo, linkToTaskOrBatch } from "../data/route.js";
import { SLOW_POLL_MS, useApiCall } from "../data/use-loaded-data.js";
import { ScorePlot } from "./score-plot.js";

function Scores({ report: { pairs, tries } }: { report: EvaluationReport }): VNode {
  return (
    <Table
      rows={pairs}
      keyOf={(pair): string => nameOfPair(pair)}
      empty=""
      columns={[
        { title: "Model", cell: (pair) => <ModelAndAgent {...pair} /> },
        { title: "Solved", kind: "number", cell: (pair) => `${pair.solved}/${pair.tries}` },
        { title: "Rate", kind: "number", cell: ({ solved_rate }) => formatPercent(solved_rate) },
        {
          title: "95% interval",
          kind: "number",
          cell: ({ interval }) => interval?.map(formatPercent).join(" to ") ?? NO_VALUE_TEXT,
        },
        {
          title: `In ${tries} tries`,
          kind: "number",
          hidden: tries === 1,
          cell: (pair) => `${pair.solved_in_any_try}/${pair.tasks}`,
        },
        { title: "Cost", kind: "number", cell: ({ per_solved }) => formatUsd(per_solved?.cost_usd) },
        {
          title: "Tokens",
          kind: "number",
          cell: ({ per_solved }) => (per_solved ? formatCount(Math.round(per_solved.tokens)) : NO_VALUE_TEXT),
        },
        { title: "Minutes", kind: "number", cell: ({ per_solved }) => per_solved?.minutes.toFixed(1) ?? NO_VALUE_TEXT },
        { title: "Failures", cell: ({ failures }) => formatFailureKindCounts(failures) || NO_VALUE_TEXT },
        {
          title: "Not counted",
          hidden: pairs.every(({ missing, not_counted }) => !missing && !formatFailureKindCounts(not_counted)),
          cell: ({ not_counted, missing }) => formatFailureKindCounts({ ...not_counted, not_ended: missing }),
        },
      ]}
    />
  );
}

function LadderCard({ ladder }: { ladder: ModelEscalationOrder }): VNode {
  const { cost_usd, tokens } = ladder.per_task;
  return (
    <Card title="The cheapest way to solve the most">
      <p>
        <code>{formatEscalationFlags(ladder)}</code>
      </p>
      <p class="muted">
        It would solve {formatPercent(ladder.solved_rate)} of {pluralize(ladder.tasks, "task")}, at{" "}
        {cost_usd === undefined ? pluralize(Math.round(tokens), "token") : formatUsd(cost_usd)} a task.
      </p>
    </Card>
  );
}

function TryOutcome({ solved, kind = "cancelled" }: EvaluationTryRow): VNode {
  if (solved) return <Badge tone="good" text="solved" />;
  return (
    <Badge
      tone={solved === false ? "bad" : "plain"}
      text={`${underscoresToSpaces(kind)}${solved === false ? "" : ", not counted"}`}
    />
  );
}

function Report({ report }: { report: EvaluationReport }): VNode {
  const {
    evaluation_id: id,
    state,
    user,
    repo,
    started_at,
    tasks,
    tries,
    pairs,
    ladder,
    outcomes = [],
    warnings,
  } = report;
  return (
    <>
      <section class="card" aria-label="Summary">
        <p class="badges" role="status">
          <StateBadge state={state} /> {pluralize(tasks, "task")}, {tries === 1 ? "1 try" : `${tries} tries`} each
        </p>
        {describeComparisons(report).map((sentence) => (
          <p key={sentence}>{sentence}</p>
        ))}
        <Warnings warnings={warnings} />
        <div class="actions">{state === "running" && <CancelBatchButton id={id} noun="evaluation" />}</div>
        <NameValueList
          facts={{ Id: id, User: user, Repository: escapeInvisible(repo), Started: formatDateTime(started_at) }}
        />
      </section>
      <Card title="Solved against cost">
        <ScorePlot pairs={pairs} />
      </Card>
      <Card title="Scores">
        <Scores report={report} />
        <Note>Cost, tokens and minutes are for each solved task, and include the tries that failed.</Note>
        <Disclosure summary={`Every try (${outcomes.length})`}>
          <Table
            rows={outcomes}
            keyOf={({ handle }): string => handle}
            empty="No try has ended."
            columns={[
              {
                title: "Task",
                cell: ({ task, handle }) => <a href={linkToTaskOrBatch(handle)}>{escapeInvisible(task)}</a>,
              },
              { title: "Model", cell: (row) => <ModelAndAgent {...row} /> },
              { title: "Try", kind: "number", cell: (row) => row.try },
              { title: "Outcome", cell: (row) => <TryOutcome {...row} /> },
              { title: "Cost", kind: "number", cell: ({ cost_usd }) => formatUsd(cost_usd) },
            ]}
          />
        </Disclosure>
      </Card>
      {ladder && <LadderCard ladder={ladder} />}
    </>
  );
}

export function EvaluationPage({ id }: { id: string }): VNode {
  const loaded = useApiCall(
    "read_evaluation",
    { evaluation_id: id, outcomes: true },
    { every: SLOW_POLL_MS, live: true },
  );
  return (
    <Page title={loaded.data ? escapeInvisible(`Evaluation on ${baseName(loaded.data.repo)}`) : "Evaluation"}>
      <WhenLoaded loaded={loaded}>{(report): VNode => <Report report={report} />}</WhenLoaded>
    </Page>
  );
}

export function EvaluationListPage(): VNode {
  const loaded = useApiCall("list_evaluations", {}, { every: SLOW_POLL_MS, live: true });
  return (
    <Page title="Evaluations">
      <div class="card">
        <WhenLoaded loaded={loaded}>
          {({ evaluations }): VNode => (
            <Table
              rows={evaluations}
              keyOf={({ evaluation_id }): string => evaluation_id}
              empty="There is no evaluation. Start one with agentbox eval."
              columns={[
                {
                  title: "Evaluation",
                  cell: ({ evaluation_id: id, pairs }) => (
                    <>
                      <a href={linkTo(`evaluation/${id}`)}>{pairs.map(nameOfPair).join(", ")}</a>
                      <small>{id}</small>
                    </>
                  ),
                },
                { title: "State", cell: ({ state }) => <StateBadge state={state} /> },
                { title: "Tasks", kind: "number", cell: ({ tasks }) => formatCount(tasks) },
                { title: "Repository", cell: ({ repo }) => <RepoName path={repo} /> },
                { title: "User", cell: ({ user }) => user },
                { title: "Started", kind: "number", cell: ({ started_at }) => formatDateTime(started_at) },
              ]}
            />
          )}
        </WhenLoaded>
      </div>
    </Page>
  );
}

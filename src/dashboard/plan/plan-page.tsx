import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import type { Plan, PlanTask } from "../../contract/public/dashboard-api.js";
import type { IntegratedTask, Integration } from "../../contract/public/integration.js";
import { BranchActions, IntegrateButton } from "../actions/branches.js";
import { CancelBatchButton } from "../actions/cancel.js";
import {
  ChangeCounts,
  PullRequestLink,
  RepoName,
  StateBadge,
  stateTextAndTone,
} from "../components/badges-and-links.js";
import { Card, Disclosure, NameValueList, Page, Table, Warnings, WhenLoaded } from "../components/layout.js";
import { ReviewItemStatus } from "../components/review-item-status.js";
import { useCaller } from "../data/caller.js";
import {
  escapeInvisible,
  formatCost,
  formatCount,
  formatDateTime,
  pluralize,
  underscoresToSpaces,
} from "../data/format.js";
import { linkToTaskOrBatch } from "../data/route.js";
import { LIVE_POLL_MS, SLOW_POLL_MS, useApiCall } from "../data/use-loaded-data.js";
import { useWorkStatus } from "../data/use-work-status.js";
import { type GraphNode, PlanGraph } from "./plan-graph.js";

const titleOf = ({ task_count }: Pick<Plan, "task_count">): string =>
  task_count > 0 ? `A plan of ${pluralize(task_count, "task")}` : "An integration";

function toNode(task: PlanTask): GraphNode {
  const { handle, title, state, stale, needs } = task;
  const [status, tone] = state
    ? stateTextAndTone(task)
    : [handle ? "past its retention" : "not started", "plain" as const];
  return {
    title,
    needs,
    href: handle && linkToTaskOrBatch(handle),
    ...(stale ? { status: "stale", tone: "warn" } : { status, tone }),
  };
}

/** It follows every task that no other needs. */
function integrationNode({ tasks, state, integration }: Plan): GraphNode {
  const needed = new Set(tasks.flatMap(({ needs }) => needs));
  const needs = [...tasks.keys()].filter((index) => !needed.has(index));
  if (state === "running") {
    const waits = tasks.some((task) => task.state === "running");
    return {
      title: "Integration",
      needs,
      status: waits ? "waiting" : "merging and checking",
      tone: waits ? "plain" : "busy",
    };
  }
  if (!integration?.branch) return { title: "Integration", needs, status: "no branch", tone: "bad" };
  const lacks = integration.left_out.filter(({ reason }) => reason !== "no_changes").length;
  const status = `${integration.included.length} included${lacks > 0 ? `, ${lacks} left out` : ""}`;
  return { title: integration.branch, needs, status, tone: lacks > 0 ? "warn" : "good" };
}

function TaskName({ handle, label, branch }: IntegratedTask): VNode {
  const name = escapeInvisible(label ?? handle ?? branch ?? "");
  return handle ? <a href={linkToTaskOrBatch(handle)}>{name}</a> : <span>{name}</span>;
}

function IntegratedBranch({ plan, integration }: { plan: Plan; integration: Integration }): VNode {
  const { included, left_out, pull_request, publish } = integration;
  const status = useWorkStatus(plan.batch_id, `${plan.completed_at}`);
  const item = status.data?.items[0];
  const branch = item?.branch?.gone ? undefined : item?.branch;
  const facts = {
    Branch: branch?.branch,
    Size: branch?.changes && <ChangeCounts changes={branch.changes} />,
    "Pull request": pull_request && <PullRequestLink {...pull_request} />,
  };
  return (
    <Card title="Integrated branch">
      <WhenLoaded loaded={status}>
        {(): VNode => (item?.branch ? <ReviewItemStatus item={item} /> : <p>Nothing could be integrated.</p>)}
      </WhenLoaded>
      <Warnings warnings={[...(status.data?.warnings ?? []), ...(integration.warnings ?? []), publish ?? {}]} />
      {item && (
        <div class="actions">
          <BranchActions item={item} />
        </div>
      )}
      <NameValueList facts={facts} />
      {left_out.length > 0 && (
        <Table
          rows={left_out}
          keyOf={(_, index): number => index}
          empty=""
          columns={[
            { title: "Left out", cell: (task) => <TaskName {...task} /> },
            { title: "Reason", cell: ({ reason }) => underscoresToSpaces(reason) },
            {
              title: "Detail",
              kind: "wide",
              cell: ({ message, check }) => (
                <>
                  {escapeInvisible(message)} {check && <a href={linkToTaskOrBatch(check)}>See the check</a>}
                </>
              ),
            },
          ]}
        />
      )}
      <Disclosure summary={`Included (${included.length})`}>
        <ul class="list">
          {included.map((task, index) => (
            <li key={index}>
              <TaskName {...task} /> {task.repaired && <span class="muted">changed to fit the others</span>}
            </li>
          ))}
        </ul>
      </Disclosure>
    </Card>
  );
}

function PlanDetails({ plan }: { plan: Plan }): VNode {
  const { batch_id, state, tasks, usage, integration, wait_reason, warnings } = plan;
  const nodes = useMemo(() => [...tasks.map(toNode), ...(plan.integrate ? [integrationNode(plan)] : [])], [plan]);
  const counts = (["completed", "failed", "cancelled", "running"] as const).flatMap((wanted) => {
    const count = tasks.filter((task) => task.state === wanted).length;
    return count > 0 ? `${formatCount(count)} ${wanted}` : [];
  });
  const canIntegrate =
    useCaller().user === plan.user &&
    state !== "running" &&
    !plan.integrate &&
    tasks.some((task) => task.state === "completed");
  const facts = {
    Id: batch_id,
    User: plan.user,
    Repository: escapeInvisible(plan.repo),
    Started: formatDateTime(plan.started_at),
    Tokens: formatCount(usage.total_tokens),
    Cost: usage.cost_usd !== undefined && formatCost(usage.cost_usd, usage.unpriced_tokens),
  };
  return (
    <>
      <section class="card" aria-label="Summary">
        <p class="badges" role="status">
          <StateBadge state={state} /> {counts.join(", ")}{" "}
          {wait_reason && <span class="muted">{escapeInvisible(wait_reason)}</span>}
        </p>
        <Warnings warnings={warnings} />
        <div class="actions">
          {state === "running" && <CancelBatchButton id={batch_id} noun="plan" />}
          {canIntegrate && <IntegrateButton ids={[batch_id]} label="Integrate what passed" />}
        </div>
        <NameValueList facts={facts} />
      </section>
      {tasks.length > 0 && (
        <Card title="Tasks">
          <PlanGraph nodes={nodes} />
        </Card>
      )}
      {integration && <IntegratedBranch plan={plan} integration={integration} />}
    </>
  );
}

export function PlanPage({ id }: { id: string }): VNode {
  const isBusy = ({ state, tasks }: Plan): boolean => [state, ...tasks.map((task) => task.state)].includes("running");
  const loaded = useApiCall(
    "read_plan",
    { batch_id: id },
    { every: (plan) => (isBusy(plan) ? LIVE_POLL_MS : SLOW_POLL_MS), live: true },
  );
  return (
    <Page title={loaded.data ? titleOf(loaded.data) : "Plan"}>
      <WhenLoaded loaded={loaded}>{(plan): VNode => <PlanDetails plan={plan} />}</WhenLoaded>
    </Page>
  );
}

export function PlanListPage(): VNode {
  const loaded = useApiCall("list_plans", {}, { every: SLOW_POLL_MS / 6, live: true });
  return (
    <Page title="Plans">
      <div class="card">
        <WhenLoaded loaded={loaded}>
          {({ plans }): VNode => (
            <Table
              rows={plans}
              keyOf={({ batch_id }): string => batch_id}
              empty="There is no plan. Start one with agentbox batch."
              columns={[
                {
                  title: "Plan",
                  cell: (plan) => (
                    <>
                      <a href={linkToTaskOrBatch(plan.batch_id)}>{titleOf(plan)}</a>
                      <small>{plan.batch_id}</small>
                    </>
                  ),
                },
                { title: "State", cell: ({ state }) => <StateBadge state={state} /> },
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

import { repositoryName } from "../../contract/internal/mirror-api.js";
import type { Plan, PlanList, PlanTask } from "../../contract/public/dashboard-api.js";
import type { Caller } from "../access/caller.js";
import { type ResultDeps, toIsoTimestamp } from "../results/result-without-untrusted.js";
import { currentTaskPhase } from "../results/task-runs.js";
import { findEffectiveInvocation } from "../store/new-base-follow-ups.js";
import type { Batch, BatchMember } from "../store/records.js";
import type { Store } from "../store/store.js";
import { handlesOf } from "./admit-batch.js";
import { sumBatchUsage } from "./batch-summary.js";

const MAX_LISTED = 100;

function summarise(store: Store, batch: Batch, members: BatchMember[]): PlanList["plans"][number] {
  const { id, user, state, integrate, startedAt, completedAt } = batch;
  const first = handlesOf(members).find((handle) => store.conversations.has(handle));
  const { repository } = (first ? store.conversations.get(first) : store.integrations.find(id)?.plan.target) ?? {};
  return {
    ...{ batch_id: id, user, state, integrate, task_count: members.length },
    repo: repository ? repositoryName(repository) : "",
    started_at: new Date(startedAt).toISOString(),
    completed_at: toIsoTimestamp(completedAt),
  };
}

function describeMember(store: Store, { handle, label, needs = [] }: BatchMember, index: number): PlanTask {
  const all = handle === undefined ? [] : store.invocationsOf(handle);
  const title = label ?? all[0]?.subject ?? handle ?? `Task ${index + 1}`;
  if (handle === undefined || all.length === 0) return { handle, title, needs, phase: "queued" };
  const latest = all.find(({ state }) => state === "running") ?? findEffectiveInvocation(all);
  const { state, failure } = latest;
  const phase = state === "running" ? currentTaskPhase(latest, store.runsOf(latest.id)) : "done";
  return {
    handle,
    title,
    needs,
    state,
    phase,
    kind: failure?.kind,
    stale: store.taskNeeds.find(handle)?.stale && true,
  };
}

export function readPlan({ store, events }: ResultDeps, batch: Batch): Plan {
  const { id, state, integration, warnings = [] } = batch;
  const members = store.batchMembers.get(id);
  return {
    ...summarise(store, batch, members),
    ...(state === "running" ? { wait_reason: events.waitReason(id) } : { integration }),
    usage: sumBatchUsage(store, id),
    tasks: members.map((member, index) => describeMember(store, member, index)),
    warnings,
  };
}

export function listPlans(store: Store, { user, admin }: Caller): PlanList {
  const batches = store.latestPlans(admin ? undefined : user, MAX_LISTED);
  return { plans: batches.map((batch) => summarise(store, batch, store.batchMembers.get(batch.id))) };
}

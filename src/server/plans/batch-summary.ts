import { repositoryName } from "../../contract/internal/mirror-api.js";
import type { Result, State } from "../../contract/public/results.js";
import type { Usage } from "../../contract/public/token-usage.js";
import { type ResultDeps, toIsoTimestamp } from "../results/result-without-untrusted.js";
import { sumUsage } from "../results/task-runs.js";
import { msToSeconds } from "../results/timings.js";
import type { Batch, Invocation } from "../store/records.js";
import type { Store } from "../store/store.js";
import { handlesOf } from "./admit-batch.js";
import { runningOrEffectiveInvocation } from "./task-status.js";

/** In the order of the request, without those that were never started or that gc has removed. */
export function listMemberInvocations(store: Store, id: string): Invocation[] {
  const handles = handlesOf(store.batchMembers.get(id)).filter((handle) => store.conversations.find(handle));
  return handles.map((handle) => runningOrEffectiveInvocation(store, handle));
}

/** All that the batch itself has started, in every pass: tasks, retries and its own follow-ups. */
export function sumBatchUsage(store: Store, id: string): Usage {
  return sumUsage(store, store.invocationsOfBatch(id));
}

/** A batch in the form of a task's result, with its id as the handle. The branch is the integrated one. */
export function batchToTaskResult({ store, events }: ResultDeps, batch: Batch): Result {
  const { id, state, startedAt, completedAt, warnings = [] } = batch;
  const integration = state === "running" ? undefined : batch.integration;
  const members = listMemberInvocations(store, id);
  const [first] = members;
  // A batch that only integrates has no tasks of its own.
  const target = first ? undefined : store.integrations.find(id)?.plan.target;
  const isWorking = !batch.integrate || members.some((member) => member.state === "running");
  return {
    handle: id,
    invocation_id: id,
    state,
    phase: state !== "running" ? "done" : isWorking ? "work" : "check",
    wait_reason: state === "running" ? events.waitReason(id) : undefined,
    started_at: new Date(startedAt).toISOString(),
    completed_at: toIsoTimestamp(completedAt),
    termination_confirmed: state !== "running",
    termination_confirmed_at: toIsoTimestamp(completedAt),
    agent: "",
    model: "",
    repo: first ? repositoryName(first.repository) : target ? repositoryName(target.repository) : "",
    base: first
      ? (store.taskNeeds.find(first.handle)?.root ?? store.conversations.get(first.handle).base)
      : (target?.base ?? ""),
    branch: integration?.branch,
    commit: integration?.commit,
    checks: integration?.checks,
    usage: sumBatchUsage(store, id),
    timings: {
      wait_seconds: 0,
      prepare_seconds: 0,
      run_seconds: 0,
      collect_seconds: 0,
      wall_seconds: msToSeconds((completedAt ?? Date.now()) - startedAt),
    },
    runs: [],
    warnings,
  };
}

/** Its tasks have lines of their own, so this one only counts them. */
export function batchLogLine(sources: ResultDeps, batch: Batch): object {
  const { handle, state, started_at, completed_at, repo, branch, commit, checks, usage, timings, warnings } =
    batchToTaskResult(sources, batch);
  const members = listMemberInvocations(sources.store, batch.id);
  const count = (wanted: State): number => members.filter((member) => member.state === wanted).length;
  const totals = {
    tasks: members.length,
    completed: count("completed"),
    failed: count("failed"),
    cancelled: count("cancelled"),
    included: batch.integration?.included.length,
    left_out: batch.integration?.left_out.length,
  };
  const outcome = { state, started_at, completed_at, repo, branch, commit, checks, usage, warnings };
  return { handle, batch_id: batch.id, ...outcome, duration_seconds: timings.wall_seconds, totals };
}

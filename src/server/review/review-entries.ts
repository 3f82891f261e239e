import type { ResolvedRepository } from "../../contract/internal/launcher-api.js";
import { repositoryName } from "../../contract/internal/mirror-api.js";
import type { ListedBranch, MergeStatus } from "../../contract/public/branches.js";
import type { ReviewItem } from "../../contract/public/dashboard-api.js";
import { recordedStatusOfTip } from "../branches/merge-status.js";
import { sumBatchUsage } from "../plans/batch-summary.js";
import { type ResultDeps, resultWithoutUntrusted, toIsoTimestamp } from "../results/result-without-untrusted.js";
import { sumUsage } from "../results/task-runs.js";
import { findEffectiveInvocation, findLatestAcceptedBase } from "../store/new-base-follow-ups.js";
import type { Batch, Conversation, Invocation } from "../store/records.js";
import type { Store } from "../store/store.js";
import { listExtraBranches } from "../tasks/remove-branch-and-files.js";
import type { ReviewFacts } from "./classify.js";

/** A task or an integration, before it has been compared with the others. */
export interface ReviewEntry {
  item: Omit<ReviewItem, "group" | "reasons">;
  facts: ReviewFacts;
  repository: ResolvedRepository;
  at: number;
}

export function titleOfTask(invocations: Invocation[]): string {
  const [first] = invocations as [Invocation];
  return invocations.findLast(({ label }) => label)?.label ?? first.subject;
}

/** Whether a task may still be merged, as far as the store knows. */
export const isOpenTask = (task: Conversation | undefined): boolean =>
  task !== undefined && !task.closedAt && (recordedStatusOfTip(task) ?? "open") === "open";

/** Only its client can read an uploaded checkout, so this is what that last reported. */
function withReportedStatus(listed: ListedBranch, status: MergeStatus | undefined): ListedBranch {
  return status ? { ...listed, merged: status === "merged", gone: status === "discarded" || listed.gone } : listed;
}

export function buildTaskReviewEntry(
  sources: ResultDeps,
  handle: string,
  listed: ListedBranch | undefined,
): ReviewEntry | undefined {
  const { store } = sources;
  const conversation = store.conversations.find(handle);
  if (!conversation) return undefined;
  const { user, repository, closedAt, base, trusted } = conversation;
  const all = store.invocationsOf(handle);
  const latest = all.find(({ state }) => state === "running") ?? findEffectiveInvocation(all);
  const result = resultWithoutUntrusted(sources, latest);
  const { state, kind, repo, pull_request, completed_at } = result;
  const source = repository.mirror?.source ?? "path";
  const branch =
    source === "upload" && listed
      ? {
          ...withReportedStatus(listed, recordedStatusOfTip(conversation)),
          unmerged_base: (findLatestAcceptedBase(all) ?? base) !== trusted || undefined,
        }
      : listed;
  const extra = listExtraBranches(store, handle);
  const facts = {
    ...{ ...result, branch, source, conflictsWith: [], cleanedUp: closedAt !== undefined },
    undelivered: latest.awaitsDelivery,
    isFollowUpLost:
      state === "failed" && latest !== all[0] && (latest.delivered?.commit ?? latest.base) === latest.base,
    stale: store.taskNeeds.find(handle)?.stale !== undefined,
    extraBranches: extra.length,
  } satisfies ReviewFacts;
  const item = {
    ...{ id: handle, title: titleOfTask(all), user, state, kind, repo, pull_request, completed_at, source, branch },
    usage: sumUsage(store, all),
    extra_branches: extra.length > 0 ? extra : undefined,
    cleaned_up: closedAt ? true : undefined,
  } satisfies ReviewEntry["item"];
  return { item, facts, repository, at: latest.completedAt ?? latest.createdAt };
}

/** A batch that has tasks of its own gave them its other options, and each is checked with those. */
function integrateOptions(store: Store, { id, options }: Batch): ReviewItem["integrate_options"] {
  const { base_ref, checks, test_report, allow_base_failures, env, python_env, repair } = options;
  if (store.batchMembers.get(id).length > 0) return { base_ref };
  return { base_ref, checks, test_report, allow_base_failures, env, python_env, repair };
}

export function buildIntegrationReviewEntry(
  store: Store,
  id: string,
  listed: ListedBranch | undefined,
  caller: string,
): ReviewEntry | undefined {
  const [batch, record] = [store.batches.find(id), store.integrations.find(id)];
  if (!batch || !record) return undefined;
  const { repository } = record.plan.target;
  const { included = [], left_out = [], checks } = record.ended?.outcome ?? {};
  const source = repository.mirror?.source ?? "path";
  const { seen } = record;
  const branch = listed && withReportedStatus(listed, seen?.commit === listed.commit ? seen.status : undefined);
  const lacking = left_out.filter(({ reason }) => reason !== "no_changes");
  // One that made no branch cannot be cleaned up, so it goes with the tasks that it left out.
  const cleanedUp = !branch && !lacking.some(({ handle }) => !handle || isOpenTask(store.conversations.find(handle)));
  const state = branch && batch.state !== "running" ? "completed" : batch.state;
  const count = branch ? included.length : lacking.length || record.plan.candidates.length;
  const item = {
    ...{ id, user: batch.user, state, repo: repositoryName(repository), pull_request: record.link, source, branch },
    title: `Integration of ${count} ${count === 1 ? "branch" : "branches"}`,
    usage: sumBatchUsage(store, id),
    completed_at: toIsoTimestamp(batch.completedAt),
    integrate_options: batch.user === caller ? integrateOptions(store, batch) : undefined,
  } satisfies ReviewEntry["item"];
  const outcome = {
    checks,
    publish: batch.integration?.publish,
    error: "Nothing could be integrated.",
    leftOut: lacking.length,
  };
  const facts: ReviewFacts = { ...outcome, state, branch, source, cleanedUp, conflictsWith: [] };
  return { item, facts, repository, at: batch.completedAt ?? batch.startedAt };
}

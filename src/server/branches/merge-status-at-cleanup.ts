import type { LauncherClient } from "../rpc-clients.js";
import { inspectBranchesInRepo } from "./inspect-branches.js";
import { findMergeStatus, type MergeStatusDeps, type MergeStatusFinding, recordedStatusOfTip } from "./merge-status.js";
import { isInUploadedRepository, isTaskBranch, loadTrackedBranches, type TaskBranch } from "./tracked-branches.js";

type Deps = Pick<MergeStatusDeps, "store"> & { launcher: LauncherClient };

const trackTask = ({ store }: Deps, handle: string): TaskBranch | undefined =>
  loadTrackedBranches(store, [handle]).find(isTaskBranch);

/**
 * The integrated commit by which a task's branch has been merged. Git cannot see that in the branch itself once later
 * tasks have rewritten its lines and the whole was squashed.
 */
export async function findMergedIntegrationCommit(
  deps: Deps,
  handle: string,
  signal: AbortSignal,
): Promise<{ commit: string; finding: MergeStatusFinding } | undefined> {
  const task = trackTask(deps, handle);
  if (!task || isInUploadedRepository(task) || task.holders.length === 0) return undefined;
  const facts = await inspectBranchesInRepo(deps.launcher, [task], signal);
  const finding = findMergeStatus(task, facts);
  const holder = task.holders.find(({ branch }) => branch.query.branch === finding?.through)?.branch.query;
  return finding && holder && { commit: facts.get(holder.id)?.tip ?? holder.commit, finding };
}

/** What a cleanup has made of a task's work. `deleted` is where its branch pointed, if it still had one. */
export async function findStatusAfterCleanup(
  deps: Deps,
  handle: string,
  { force, deleted, signal }: { force: boolean; deleted: string | undefined; signal: AbortSignal },
): Promise<MergeStatusFinding | undefined> {
  const task = trackTask(deps, handle);
  if (!task || recordedStatusOfTip(task.conversation) === "merged") return undefined;
  if (isInUploadedRepository(task)) {
    // The client reports on whatever it has fetched.
    return force && task.fetched === undefined && task.holders.length === 0 ? { status: "discarded" } : undefined;
  }
  if (!force && deleted === task.query.commit) return { status: "merged" };
  const isMoved = deleted !== undefined && deleted !== task.query.commit;
  if (!force && isMoved && deleted !== task.query.base) return { status: "merged" };
  const asDeleted = force && isMoved ? { ...task, query: { ...task.query, commit: deleted } } : task;
  // The branch is gone by now, so a failure here must not fail the cleanup.
  const facts = await inspectBranchesInRepo(deps.launcher, [asDeleted], signal).catch(() => undefined);
  return facts && findMergeStatus(asDeleted, facts);
}

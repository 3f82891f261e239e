import type { LauncherClient } from "../rpc-clients.js";
import { type Finding, findMergeStatus, type MergeStatusDeps, recordedStatusOfTip } from "./merge-status.js";
import { readFacts } from "./read-facts.js";
import { isTaskBranch, isUploaded, type TaskBranch, trackBranches } from "./tracked-branches.js";

type Deps = Pick<MergeStatusDeps, "store"> & { launcher: LauncherClient };

const trackTask = ({ store }: Deps, handle: string): TaskBranch | undefined =>
  trackBranches(store, [handle]).find(isTaskBranch);

/**
 * The integrated commit by which a task's branch has been merged. Git cannot see that in the branch itself once later
 * tasks have rewritten its lines and the whole was squashed.
 */
export async function findMergedHolder(
  deps: Deps,
  handle: string,
  signal: AbortSignal,
): Promise<{ commit: string; finding: Finding } | undefined> {
  const task = trackTask(deps, handle);
  if (!task || isUploaded(task) || task.holders.length === 0) return undefined;
  const facts = await readFacts(deps.launcher, [task], signal);
  const finding = findMergeStatus(task, facts);
  const holder = task.holders.find(({ branch }) => branch.query.branch === finding?.through)?.branch.query;
  return finding && holder && { commit: facts.get(holder.id)?.tip ?? holder.commit, finding };
}

/** What a cleanup has made of a task's work. `deleted` is where its branch pointed, if it still had one. */
export async function findStatusAfterCleanup(
  deps: Deps,
  handle: string,
  { force, deleted, signal }: { force: boolean; deleted: string | undefined; signal: AbortSignal },
): Promise<Finding | undefined> {
  const task = trackTask(deps, handle);
  if (!task || recordedStatusOfTip(task.conversation) === "merged") return undefined;
  if (isUploaded(task)) {
    // The client reports on whatever it has fetched.
    return force && task.fetched === undefined && task.holders.length === 0 ? { status: "discarded" } : undefined;
  }
  if (!force && deleted === task.query.commit) return { status: "merged" };
  const isMoved = deleted !== undefined && deleted !== task.query.commit;
  if (!force && isMoved && deleted !== task.query.base) return { status: "merged" };
  const asDeleted = force && isMoved ? { ...task, query: { ...task.query, commit: deleted } } : task;
  // The branch is gone by now, so a failure here must not fail the cleanup.
  const facts = await readFacts(deps.launcher, [asDeleted], signal).catch(() => undefined);
  return facts && findMergeStatus(asDeleted, facts);
}

import { hasCode } from "../../contract/errors.js";
import { MAX_BRANCH_QUERIES } from "../../contract/public/branches.js";
import type { LauncherClient } from "../rpc-clients.js";
import { type MergeStatusDeps, recordBranchMergeStatuses } from "./merge-status.js";
import {
  type BranchStatesById,
  groupByRepository,
  isInUploadedRepository,
  isTaskBranch,
  loadTrackedBranches,
  type TrackedBranch,
  withIntegratedBranches,
} from "./tracked-branches.js";

/** The most tasks of one repository that gc asks about in one step. */
const TASKS_AT_ONCE = 100;

/** Asks one repository about its branches, in one step. */
export async function inspectBranchesInRepo(
  launcher: LauncherClient,
  branches: TrackedBranch[],
  signal: AbortSignal,
): Promise<BranchStatesById> {
  const { user, repository } = branches[0] as TrackedBranch;
  const queries = withIntegratedBranches(branches).map(({ query }) => query);
  const request = { user, repository, branches: queries.slice(0, MAX_BRANCH_QUERIES) };
  return new Map((await launcher("inspect_branches", request, signal)).branches.map((facts) => [facts.id, facts]));
}

/** Whether the host can still learn something of a branch. A task that was cleaned up may live on in an integrated one. */
export function isBranchWorthInspecting(branch: TrackedBranch): boolean {
  if (isInUploadedRepository(branch)) return false;
  if (!isTaskBranch(branch)) return true;
  const { closedAt, mergeStatus } = branch.conversation;
  return !closedAt || (mergeStatus === undefined && branch.holders.length > 0);
}

/** Logs what has become of tasks that are about to be forgotten. One whose repository cannot be read stays open. */
export async function recordFinalMergeStatuses(
  deps: MergeStatusDeps & { launcher: LauncherClient },
  handles: string[],
  signal: AbortSignal,
): Promise<void> {
  const unsettled = loadTrackedBranches(deps.store, handles).filter(
    (each) => isBranchWorthInspecting(each) && isTaskBranch(each) && each.conversation.mergeStatus !== "merged",
  );
  for (const group of groupByRepository(unsettled)) {
    try {
      for (let at = 0; at < group.length; at += TASKS_AT_ONCE) {
        const some = group.slice(at, at + TASKS_AT_ONCE);
        recordBranchMergeStatuses(deps, some, await inspectBranchesInRepo(deps.launcher, some, signal));
      }
    } catch (error) {
      if (!hasCode(error, "repository_refused", "repository", "not_found", "spawn")) throw error;
    }
  }
}

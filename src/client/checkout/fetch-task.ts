import { join } from "node:path";
import type { Warning } from "../../contract/public/results.js";
import type { MirroredTask, TaskBranch } from "../../contract/public/upload-api.js";
import { filterExistingCommits } from "../../helper/git/plumbing-commands.js";
import { resolveCommitId } from "../../helper/repository/resolve-repository.js";
import { KeyedMutex } from "../../util/keyed-mutex.js";
import type { FetchedBranch } from "../fetch-types.js";
import { downloadObjects } from "./download-objects.js";
import { createOrMoveTaskBranch, findDeliveredBranch, parseHandleOrBranchName } from "./local-branches.js";
import type { MirrorConnection } from "./mirror-connection.js";
import {
  type Checkout,
  openCheckoutIfAny,
  openGitForObjects,
  openGitForRefs,
  withTempFolder,
} from "./open-checkout.js";
import { findRepositoryKey, gitUrlHostAndPath, listRemoteUrls } from "./repository-key.js";

/** An MCP server may have several waits for one task. */
const fetches = new KeyedMutex();

type TaskOrigin = Pick<MirroredTask, "repository" | "repo" | "bases">;

async function isOfSameProject(checkout: Checkout, { repository, repo, bases }: TaskOrigin): Promise<boolean> {
  const head = await resolveCommitId(openGitForRefs(checkout), "HEAD");
  if (!head) return false;
  const known = await withTempFolder((tmp) =>
    filterExistingCommits(openGitForObjects(checkout, join(tmp, "known.git"), head), bases),
  );
  if (known.length > 0) return true;
  if (repository) return repository === (await findRepositoryKey(checkout, head));
  return listRemoteUrls(checkout).includes(gitUrlHostAndPath(repo) ?? "");
}

/** The first of these folders that is in a clone of the task's project. Another repository is given nothing. */
export async function findTaskCheckout(
  task: TaskOrigin,
  folders: (string | undefined)[],
): Promise<Checkout | undefined> {
  for (const folder of folders) {
    const checkout = await openCheckoutIfAny(folder);
    if (checkout && (await isOfSameProject(checkout, task))) return checkout;
  }
  return undefined;
}

export function branchRenamedWarnings(branches: FetchedBranch[]): Warning[] {
  return branches
    .filter(({ branch, host_branch }) => branch !== host_branch)
    .map(({ branch, host_branch }) => ({
      code: "branch_renamed",
      message: `${host_branch} was moved, checked out or blocked by another ref, so the work is on ${branch}.`,
    }));
}

/**
 * Brings a task's branches into a repository, and is safe to repeat. With `restore`, work that was fetched before and
 * then rebased or reset away gets a branch again.
 */
export function fetchTask(
  connection: MirrorConnection,
  checkout: Checkout,
  task: MirroredTask,
  { restore = false } = {},
): Promise<FetchedBranch[]> {
  const { handle } = task;
  const ownOf = (branches: TaskBranch[]): TaskBranch[] =>
    branches.filter(({ branch }) => parseHandleOrBranchName(branch)?.handle === handle);
  const find = (work: TaskBranch): Promise<string | undefined> => findDeliveredBranch(checkout, work, !restore);
  return fetches.run(`${checkout.common_dir} ${handle}`, async () => {
    const listed = ownOf(task.branches);
    const wasFetched = task.branches.every(({ commit, fetched }) => fetched === commit);
    const places = wasFetched ? await Promise.all(listed.map(find)) : [];
    const isComplete = wasFetched && places.every(Boolean);
    const branches = isComplete ? listed : ownOf(await downloadObjects(connection, checkout, task));
    const fetched: FetchedBranch[] = [];
    for (const [n, work] of branches.entries()) {
      const earlier = isComplete ? places[n] : await find(work);
      const branch = earlier ?? (await createOrMoveTaskBranch(checkout, work, task.bases[0]));
      fetched.push({ handle, branch, commit: work.commit, host_branch: work.branch, updated: earlier === undefined });
    }
    if (!isComplete) {
      const confirmed = branches.map(({ branch, commit }) => ({ branch, commit }));
      // Without it the host only keeps the work longer, and the next fetch says it again.
      await connection.call("confirm_fetch", { handle, branches: confirmed }).catch(() => {});
    }
    return fetched;
  });
}

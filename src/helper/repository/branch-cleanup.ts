import type { Git } from "../git/git-runner.js";
import { isContentMerged } from "../git/is-content-merged.js";
import { StepError } from "../step-error.js";
import type { StepFunction } from "../step-types.js";
import { BRANCH_REF_PREFIX, readBranches } from "./choose-branch.js";
import type { RepositoryLocation } from "./locate-repository.js";
import { openRepositoryForWriting, openUserRepository, recheckRepository } from "./open-repository.js";
import { resolveCommitId } from "./resolve-repository.js";
import { AGENT_BRANCH_REF_PATTERN } from "./snapshot-refs.js";
import { openForTrialMerge } from "./trial-merge.js";

/** The tips of the user's own branches, and with `withHeads` the HEAD of every worktree. */
async function listUserTips(repo: Git, withHeads: boolean): Promise<string[]> {
  const worktrees = withHeads ? await repo.records(["worktree", "list", "--porcelain", "-z"]) : [];
  const heads = worktrees.flatMap((line) => /^HEAD (?!0+$)([0-9a-f]+)$/.exec(line)?.[1] ?? []);
  const branches = await repo.lines(["rev-parse", "--exclude=agent/*", "--exclude=agent-*", "--branches"]);
  return [...new Set([...heads, ...branches])];
}

/** A commit counts as merged after a merge, a squash, a rebase or a cherry-pick. */
export async function createIsMergedPredicate(
  location: RepositoryLocation,
  tmp: string,
  { withHeads, merging }: { withHeads: boolean; merging?: Git } = { withHeads: true },
): Promise<(commit: string) => Promise<boolean>> {
  const repo = openUserRepository(location.common_dir, tmp);
  const tips = await listUserTips(repo, withHeads);
  const { head } = location.mirror ?? {};
  if (head && !AGENT_BRANCH_REF_PATTERN.test(head.branch) && (withHeads || head.branch !== "HEAD"))
    tips.push(head.commit);
  return async (commit) => {
    const beyond = [commit, ...tips.map((tip) => `^${tip}`)];
    if ((await repo.lines(["rev-list", "--max-count=1", "--stdin"], beyond)).length === 0) return true;
    merging ??= openForTrialMerge(location, commit, tmp);
    // If git cannot tell, as with no common history or in a partial clone, it counts as not merged.
    return isContentMerged(merging, commit, tips).catch(() => false);
  };
}

/** The agents' branches that are merged and not in use, and whose last commit is no later than `before`. */
export async function listMergedBranches(location: RepositoryLocation, before: number, tmp: string): Promise<string[]> {
  const repo = openUserRepository(location.common_dir, tmp);
  const format = "--format=%(refname:strip=2) %(objectname) %(committerdate:unix) %(symref)";
  const [{ inUse }, isMerged, refs] = await Promise.all([
    readBranches(repo),
    // The user may have checked out an agent's commit only to review it.
    createIsMergedPredicate(location, tmp, { withHeads: false }),
    repo.lines(["for-each-ref", format, BRANCH_REF_PREFIX]),
  ]);
  const branches: string[] = [];
  for (const [branch = "", commit = "", date, target] of refs.map((line) => line.split(" "))) {
    const isCandidate = /^agent[/-]/.test(branch) && !target && !inUse.has(branch);
    if (isCandidate && Number(date) * 1000 <= before && (await isMerged(commit))) branches.push(branch);
  }
  return branches;
}

export const findMergedBranches: StepFunction<"find-merged"> = async (request, tmp) => ({
  branches: await listMergedBranches(recheckRepository(request), request.before, tmp),
});

/** The tip of a branch, if there is one. A branch that may not be deleted is refused. */
export async function requireDeletableBranchTip(
  location: RepositoryLocation,
  { branch, force, localTip }: { branch: string; force: boolean; localTip?: string | undefined },
  tmp: string,
): Promise<string | undefined> {
  const reader = openUserRepository(location.common_dir, tmp);
  const { tips, inUse } = await readBranches(reader);
  const commit = tips.has(branch) && (await resolveCommitId(reader, BRANCH_REF_PREFIX + branch));
  if (!commit) return undefined;
  if (inUse.has(branch)) {
    throw new StepError("wrong_state", `${branch} is checked out; switch to another branch first.`);
  }
  if (!force && !(await createIsMergedPredicate(location, tmp).then((isMerged) => isMerged(localTip ?? commit)))) {
    throw new StepError("wrong_state", `${branch} is not merged; merge it first, or use force to discard its work.`);
  }
  return commit;
}

export const deleteBranch: StepFunction<"delete-branch"> = async (request, tmp) => {
  const { writer } = openRepositoryForWriting(request, tmp);
  const commit = await requireDeletableBranchTip(recheckRepository(request), request, tmp);
  if (!commit) return {};
  await writer.text(["update-ref", "--no-deref", "-d", BRANCH_REF_PREFIX + request.branch, commit]);
  return { commit };
};

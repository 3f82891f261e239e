import type { BranchStateQuery, CurrentBranchState } from "../../contract/public/branches.js";
import type { DiffStats } from "../../contract/public/results.js";
import type { Git } from "../git/git-runner.js";
import { isAncestor, readObjectInfo } from "../git/plumbing-commands.js";
import type { StepFunction } from "../step-types.js";
import { createIsMergedPredicate } from "./branch-cleanup.js";
import { readBranches } from "./choose-branch.js";
import type { RepositoryLocation } from "./locate-repository.js";
import { openUserRepository, recheckRepository } from "./open-repository.js";
import { resolveCommitId } from "./resolve-repository.js";
import { mergesCleanly, openForTrialMerge } from "./trial-merge.js";

/** Someone waits for the list, and an MCP client gives up after a minute. */
const TIME_LIMIT_MS = 25_000;

async function measure(git: Git, from: string, to: string): Promise<DiffStats> {
  const summary = await git.text(["diff-tree", "-r", "-M", "--shortstat", from, to]);
  const count = (noun: string): number => Number(new RegExp(`(\\d+) ${noun}`).exec(summary)?.[1] ?? 0);
  return { files: count("file"), insertions: count("insertion"), deletions: count("deletion") };
}

/** Looks each HEAD up once. A linked worktree that has been removed gives way to the repository's own HEAD. */
function createHeadLookup(
  location: RepositoryLocation,
  tmp: string,
): (worktree?: string) => Promise<string | undefined> {
  const heads = new Map<string | undefined, string | undefined>();
  const repo = openUserRepository(location.git_dir, tmp);
  return async (worktree) => {
    if (!heads.has(worktree)) {
      const linked = worktree && (await resolveCommitId(repo, `worktrees/${worktree}/HEAD`));
      heads.set(worktree, linked || (await resolveCommitId(repo, "HEAD")));
    }
    return heads.get(worktree);
  };
}

/** What has become of delivered branches. It writes nothing, and leaves out those that it has no time for. */
export async function readDeliveredBranchStates(
  location: RepositoryLocation,
  queries: BranchStateQuery[],
  tmp: string,
): Promise<CurrentBranchState[]> {
  const deadline = Date.now() + TIME_LIMIT_MS;
  const git = openForTrialMerge(location, queries[0]?.commit ?? "", tmp);
  const [{ tips }, isMerged, objects] = await Promise.all([
    readBranches(openUserRepository(location.common_dir, tmp)),
    // The user may have checked out an agent's commit only to review it.
    createIsMergedPredicate(location, tmp, { withHeads: false, merging: git }),
    readObjectInfo(git, [...new Set(queries.map(({ commit }) => commit))]),
  ]);
  const present = new Set(objects.map(({ id }) => id));
  const findHead = createHeadLookup(location, tmp);
  const unmergedBases = new Map<string, boolean>();

  /** Most tasks share their base, so each is looked at once. */
  async function isBaseUnmerged(base: string, head: string): Promise<boolean> {
    const answer =
      unmergedBases.get(base + head) ??
      !((await isAncestor(git, base, head)) || (await isMerged(base).catch(() => true)));
    unmergedBases.set(base + head, answer);
    return answer;
  }

  async function inspect({ id, branch, commit, base, ...query }: BranchStateQuery): Promise<CurrentBranchState> {
    const tip = /^[0-9a-f]+$/.exec(tips.get(branch) ?? "")?.[0];
    if (tip === undefined) return { id, branch, merged: present.has(commit) ? await isMerged(commit) : undefined };
    // A branch that was reset to where it began is in the user's history, but none of its work is.
    const isEmptied = tip !== commit && (await isAncestor(git, tip, base));
    const merged = isEmptied ? present.has(commit) && (await isMerged(commit)) : await isMerged(tip);
    const head = merged ? undefined : await findHead(query.worktree);
    const isClean = head === undefined ? undefined : await mergesCleanly(git, head, tip);
    const findChanges = async (): Promise<DiffStats | undefined> => {
      if (tip === commit) return query.measure ? measure(git, base, tip) : undefined;
      // It may have been rebased, or have had HEAD merged into it.
      return head ? measure(git, await git.text(["merge-base", head, tip]), tip) : undefined;
    };
    const changes = await findChanges().catch(() => undefined);
    const unmerged_base = (head !== undefined && (await isBaseUnmerged(base, head))) || undefined;
    return { id, branch, tip, merged, conflicts: isClean === undefined ? undefined : !isClean, unmerged_base, changes };
  }

  const facts: CurrentBranchState[] = [];
  for (const query of queries) if (Date.now() < deadline) facts.push(await inspect(query));
  return facts;
}

export const inspectBranches: StepFunction<"inspect-branches"> = async (request, tmp) => ({
  branches: await readDeliveredBranchStates(recheckRepository(request), request.branches, tmp),
});

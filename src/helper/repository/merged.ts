import { asLines, type Git } from "../git/git.js";
import type { RepositoryRequest, StepRequest, StepResult } from "../step-types.js";
import { HEADS, readBranches } from "./branches.js";
import { openForMerging } from "./merge.js";
import { gitIn, reopen } from "./open.js";

/** Each costs a tree merge. A squash is among the first commits to touch the branch's files, or else still shows in the last. */
const EARLIEST_CANDIDATES = 50;
const LATEST_CANDIDATES = 5;
const MAX_PATHS = 200;

/** The branches that are not an agent's, and if asked the HEAD of every worktree. */
async function ownTips(repo: Git, withHeads: boolean): Promise<string[]> {
  const worktrees = withHeads ? await repo.records(["worktree", "list", "--porcelain", "-z"]) : [];
  const heads = worktrees.flatMap((line) => /^HEAD (?!0+$)([0-9a-f]+)$/.exec(line)?.[1] ?? []);
  const branches = await repo.lines(["rev-parse", "--exclude=agent/*", "--exclude=agent-*", "--branches"]);
  return [...new Set([...heads, ...branches])];
}

/** Whether one of the user's commits has all that `commit` changed, so that merging it there would change nothing. */
async function isAbsorbed(git: Git, commit: string, tips: string[]): Promise<boolean> {
  const base = await git.text(["merge-base", commit, ...tips]);
  const changed = await git.records(["diff-tree", "-r", "-z", "--name-only", "--no-renames", base, commit]);
  if (changed.length === 0) return false;
  const paths = changed.filter((path) => !/[\r\n]/.test(path)).slice(0, MAX_PATHS);
  const touching = await git
    .with({ env: { GIT_LITERAL_PATHSPECS: "1" } })
    .lines(
      ["rev-list", "--stdin", "--reverse", "--no-commit-header", "--format=%H %T"],
      asLines([...tips, `^${commit}`, "--", ...paths]),
    );
  for (const line of new Set([...touching.slice(0, EARLIEST_CANDIDATES), ...touching.slice(-LATEST_CANDIDATES)])) {
    const [candidate = "", tree] = line.split(" ");
    const { ok, stdout } = await git.attempt(["merge-tree", "--write-tree", "--no-messages", candidate, commit]);
    if (ok && stdout.toString("latin1").trim() === tree) return true;
  }
  return false;
}

/** Gives a test of whether the user has taken a commit's work: by a merge, a squash, a rebase or a cherry-pick. */
export async function mergeTest(
  request: RepositoryRequest,
  tmp: string,
  { withHeads } = { withHeads: true },
): Promise<(commit: string) => Promise<boolean>> {
  const location = reopen(request);
  const repo = gitIn(location.common_dir, tmp);
  const tips = await ownTips(repo, withHeads);
  let merging: Git | undefined;
  return async (commit) => {
    const beyond = asLines([commit, ...tips.map((tip) => `^${tip}`)]);
    if ((await repo.text(["rev-list", "--max-count=1", "--stdin"], beyond)) === "") return true;
    merging ??= openForMerging(location, commit, tmp);
    // What git cannot tell, as with no common history or a partial clone, is not merged.
    return isAbsorbed(merging, commit, tips).catch(() => false);
  };
}

export async function findMerged(request: StepRequest<"find-merged">, tmp: string): Promise<StepResult<"find-merged">> {
  const repo = gitIn(reopen(request).common_dir, tmp);
  const [{ inUse }, isMerged, refs] = await Promise.all([
    readBranches(repo),
    // A HEAD may stand on an agent's work only to review it.
    mergeTest(request, tmp, { withHeads: false }),
    repo.lines(["for-each-ref", "--format=%(refname:strip=2) %(objectname) %(committerdate:unix) %(symref)", HEADS]),
  ]);
  const branches: string[] = [];
  for (const [branch = "", commit = "", date, target] of refs.map((line) => line.split(" "))) {
    const isCandidate = /^agent[/-]/.test(branch) && !target && !inUse.has(branch);
    if (isCandidate && Number(date) * 1000 <= request.before && (await isMerged(commit))) branches.push(branch);
  }
  return { branches };
}

import type { Contribution, MergeOutcome } from "../../contract/internal/merge-api.js";
import type { BytePath } from "../fs-and-paths.js";
import { listFilesWithConflictMarkers } from "../git/conflict-markers.js";
import type { Git } from "../git/git-runner.js";
import { conflictLabels, mergeTrees, type TreeMergeResult } from "../git/merge-trees.js";
import { moveBranch } from "../repository/deliver-branch.js";
import type { StepFunction } from "../step-types.js";
import {
  commitTree,
  copyCommitToRepository,
  missingHistoryError,
  openScratchRepository,
  type ScratchRepository,
  toTruncatedUtf8,
} from "./scratch-repository.js";

const MAX_PATHS_IN_OUTCOME = 10;
const MAX_CONFLICTS_FOR_AGENT = 100;
const MAX_PATH_CHARS = 300;
const MAX_DESCRIPTION_CHARS = 600;
/** Each costs a merge. The commit that brought the work is among the first to touch its files. */
const MAX_CANDIDATES = 30;

/** The tips that `onto` does not have in its history. */
async function listUnmergedTips({ git, trees }: ScratchRepository, onto: string, tips: string[]): Promise<Set<string>> {
  return new Set(await git.lines(["rev-list", "--stdin"], [...tips.filter((tip) => trees.has(tip)), `^${onto}`]));
}

/** Whether a commit since the contribution's base has all its work. If so, a conflict comes from later changes to that work. */
async function wasMergedEarlier(
  git: Git,
  range: string[],
  trees: { base: string; ours: string; theirs: string },
  conflicted: BytePath[],
): Promise<boolean> {
  const paths = conflicted.filter((path) => !/[\r\n]/.test(path)).slice(0, MAX_CONFLICTS_FOR_AGENT);
  const args = ["rev-list", "--stdin", "--reverse", "--no-commit-header", "--format=%T"];
  const touching = await git.with({ env: { GIT_LITERAL_PATHSPECS: "1" } }).lines(args, [...range, "--", ...paths]);
  // The last of them left these files as they are now.
  for (const ours of touching.slice(0, -1).slice(0, MAX_CANDIDATES)) {
    const merged = await mergeTrees(git, { ...trees, ours });
    if (merged?.conflicts.size === 0 && merged.tree === ours) return true;
  }
  return false;
}

/** Work that `onto` has had already changes nothing, even where it has been changed since. */
async function applyContribution(
  { git, trees }: ScratchRepository,
  onto: string,
  { base, tip }: Contribution,
  unmerged: Set<string>,
  labels?: { ours: string; theirs: string },
): Promise<TreeMergeResult | undefined> {
  const [ofBase, ours, theirs] = [base, onto, tip].map((commit) => trees.get(commit));
  if (!ofBase || !ours || !theirs) return undefined;
  const unchanged = { tree: ours, conflicts: new Map() };
  if (!unmerged.has(tip) || ofBase === theirs) return unchanged;
  const sides = { base: ofBase, ours, theirs };
  const merged = await mergeTrees(git, sides, labels);
  if (!merged?.conflicts.size) return merged;
  return (await wasMergedEarlier(git, [onto, `^${base}`], sides, [...merged.conflicts.keys()])) ? unchanged : merged;
}

/** Applies each contribution as one commit. The repository gets only the objects of those commits, and at most one ref. */
export const mergeContributions: StepFunction<"merge"> = async (request, tmp) => {
  const { onto, contributions, date, branch } = request;
  const scratch = await openScratchRepository(request, contributions, tmp);
  const tips = contributions.map(({ tip }) => tip);
  const unmerged = await listUnmergedTips(scratch, onto, tips);
  const outcomes: MergeOutcome[] = [];
  let commit = onto;

  async function apply(contribution: Contribution): Promise<MergeOutcome> {
    const merged = await applyContribution(scratch, commit, contribution, unmerged);
    if (!merged) return { status: "unreadable" };
    const { tree, conflicts } = merged;
    if (conflicts.size > 0) {
      const paths = [...conflicts.keys()].slice(0, MAX_PATHS_IN_OUTCOME);
      return {
        status: "conflict",
        paths: paths.map((path) => toTruncatedUtf8(path, MAX_PATH_CHARS)),
        count: conflicts.size,
      };
    }
    if (tree === scratch.trees.get(commit)) return { status: "empty" };
    commit = await commitTree(scratch.git, tree, [commit], { ...contribution, date });
    scratch.trees.set(commit, tree);
    return { status: "applied", commit };
  }

  for (const contribution of contributions) {
    const needs = contribution.needs?.find((n) => !["applied", "empty"].includes(outcomes[n]?.status ?? ""));
    outcomes.push(needs === undefined ? await apply(contribution) : { status: "skipped", needs });
  }
  await copyCommitToRepository(scratch, commit, [onto]);
  if (!branch) return { commit, outcomes };
  const target = { handle: branch.name.slice("agent/".length), branch: branch.name, expected: branch.expected, commit };
  return { commit, outcomes, branch: await moveBranch(scratch.reader, scratch.writer, target) };
};

/** Makes the commit that a follow-up on a new base starts from. No ref leads to it, since it may hold conflict markers. */
export const commitMergeForFollowUp: StepFunction<"start-merge"> = async (request, tmp) => {
  const { onto, contribution, date } = request;
  const { tip } = contribution;
  const scratch = await openScratchRepository(request, [contribution], tmp);
  const unmerged = await listUnmergedTips(scratch, onto, [tip]);
  const merged = await applyContribution(scratch, onto, contribution, unmerged, conflictLabels(onto, tip));
  if (!merged) throw missingHistoryError();
  const { tree, conflicts } = merged;
  const message = conflicts.size > 0 ? "Merge the new base, with its conflicts unresolved" : contribution.message;
  const commit = await commitTree(scratch.git, tree, [tip, onto], { message, date });
  await copyCommitToRepository(scratch, commit, [tip, onto]);
  const marked = conflicts.size > 0 ? await listFilesWithConflictMarkers(scratch.git, onto, tip, tree) : [];
  const markedPaths = new Set(marked.map(({ after }) => after.path));
  const listed = [...conflicts].map(([path, text]) => ({ path, text, markers: markedPaths.has(path) }));
  return {
    commit,
    count: conflicts.size,
    // An agent can search for markers, so the other conflicts come first.
    conflicts: listed
      .toSorted((a, b) => Number(a.markers) - Number(b.markers))
      .slice(0, MAX_CONFLICTS_FOR_AGENT)
      .map(({ path, text, markers }) => ({
        path: toTruncatedUtf8(path, MAX_PATH_CHARS),
        markers,
        description: toTruncatedUtf8(text, MAX_DESCRIPTION_CHARS),
      })),
  };
};

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { MAX_LISTED_DIFF_FILES } from "../../contract/internal/helper-constants.js";
import type { LineCountsPerFile } from "../../contract/internal/launcher-api.js";
import type { DiffStats } from "../../contract/public/results.js";
import type { FlagCode } from "../../contract/public/review-flags.js";
import { latin1ToUtf8 } from "../fs-and-paths.js";
import { openGitOnObjectStores } from "../git/git-dir.js";
import type { Git } from "../git/git-runner.js";
import { DIFF_TREE_ARGS } from "../git/tree-changes.js";
import { countPathsPerFlag, type FlaggedPaths, findReviewFlags } from "../review/review-flags.js";
import type { StepFunction, StepRequest, StepResult } from "../step-types.js";
import { collectAgentGitWork } from "./collect-agent-git-work.js";
import { commitAndPack } from "./commit-and-pack.js";
import { findUnresolvedConflictFiles, readConflictedMerge, treeWithoutMarkers } from "./conflicted-merge.js";
import { discardIgnoredFiles } from "./discard-ignored.js";
import { loadSetupFileLookup } from "./files-left-by-setup.js";
import { findWorkspaceChanges } from "./find-changes.js";
import { reportLeftOutPaths } from "./left-out-paths.js";
import { restoreCheckConfig } from "./restore-check-config.js";
import { restoreProtectedFiles } from "./restore-protected-files.js";
import { copyGitIndex, resetScratchDir, runDirPaths } from "./run-dir.js";
import { sanitiseWorkspace } from "./sanitise-workspace.js";
import { stageChanges } from "./stage-changes.js";

const MAX_STAT_FILES = 100;
const MAX_MARKED_FILES = 20;
const MAX_PATH_CHARS = 300;

interface Patch {
  text: Buffer;
  /** The patch with the content of binary files, for `git apply`. It is empty if none changed. */
  binary: Buffer;
  stat: string;
  changes: DiffStats;
  truncated: boolean;
  /** Set if `text` was cut short. */
  files: LineCountsPerFile | undefined;
}

async function countLinesByFile(git: Git, from: string, to: string): Promise<LineCountsPerFile> {
  const numstat = await git.text([...DIFF_TREE_ARGS, "--numstat", "-z", from, to]);
  // A rename has its two names after an empty one.
  const records = [...numstat.matchAll(/(\S+)\t(\S+)\t(?:\0[^\0]+\0)?([^\0]+)\0/g)].slice(0, MAX_LISTED_DIFF_FILES);
  return records.map(([, added, deleted, path = ""]) => ({
    path: latin1ToUtf8(path).slice(0, MAX_PATH_CHARS),
    insertions: Number(added) || 0,
    deletions: Number(deleted) || 0,
  }));
}

/** `git` must have no work tree or index, since attributes from there could hide a change. */
async function makePatch(git: Git, from: string, to: string, maxBytes: number): Promise<Patch> {
  const [patch, stat] = await Promise.all([
    git.readAtMost([...DIFF_TREE_ARGS, "--patch", from, to], maxBytes),
    git.text([...DIFF_TREE_ARGS, "--stat=120", "--stat-graph-width=20", `--stat-count=${MAX_STAT_FILES}`, from, to]),
  ]);
  const totals = stat.slice(stat.lastIndexOf("\n") + 1);
  const count = (noun: string): number => Number(new RegExp(`(\\d+) ${noun}`).exec(totals)?.[1] ?? 0);
  const changes = { files: count("file"), insertions: count("insertion"), deletions: count("deletion") };
  const binary = patch.stdout.includes("\nBinary files ")
    ? (await git.readAtMost([...DIFF_TREE_ARGS, "--patch", "--binary", from, to], maxBytes)).stdout
    : Buffer.alloc(0);
  const files = patch.truncated ? await countLinesByFile(git, from, to) : undefined;
  return {
    text: patch.stdout,
    binary,
    stat,
    changes,
    files,
    truncated: patch.truncated || changes.files > MAX_STAT_FILES,
  };
}

/** Writes the patches of a follow-up's whole branch, and returns it. */
async function writeBranchPatch(git: Git, tree: string, request: StepRequest<"collect">): Promise<Patch | undefined> {
  if (!request.branch) return undefined;
  const { base, patchFile, binaryPatchFile } = request.branch;
  const patch = await makePatch(git, `${base}^{tree}`, tree, request.maxPatchBytes);
  writeFileSync(patchFile, patch.text, { flush: true });
  writeFileSync(binaryPatchFile, patch.binary, { flush: true });
  return patch;
}

/**
 * Flags describe the whole branch, so a follow-up may edit a test that its own task added. A test that the user added
 * to the branch is not in the first base, so the user's commit is compared too.
 */
async function findBranchFlags(
  git: Git,
  sinceTree: string,
  tree: string,
  request: StepRequest<"collect">,
): Promise<FlaggedPaths> {
  const { base, userTip } = request.branch ?? {};
  const starts = base ? await git.lines(["rev-parse", `${base}^{tree}`, `${userTip ?? base}^{tree}`]) : [sinceTree];
  const flagged: FlaggedPaths = {};
  for (const start of new Set(starts)) {
    const found: FlaggedPaths = start === tree ? {} : await findReviewFlags(git, start, tree, request.checks);
    for (const code of Object.keys(found) as FlagCode[])
      flagged[code] = [...(flagged[code] ?? []), ...(found[code] ?? [])];
  }
  return flagged;
}

async function commitFiles(request: StepRequest<"collect">): Promise<StepResult<"collect">> {
  const { parent, since = parent, protect = [], maxFileBytes } = request;
  const run = runDirPaths(request.runDir);
  await resetScratchDir(run);
  const removed = sanitiseWorkspace(run, maxFileBytes);

  const store = openGitOnObjectStores(join(run.scratch, "store.git"), request.store, parent);
  const index = join(run.scratch, "index");
  copyGitIndex(run.index, index);
  // This index is discarded after the step, so its checksum is not worth computing.
  const git = store.with({ workTree: run.workspace, index, config: { "index.skipHash": "true" } });
  const found = await findWorkspaceChanges(git, run, maxFileBytes, loadSetupFileLookup(request.setupDir));
  if (request.discardIgnored) await discardIgnoredFiles(run, found);
  const staged = await stageChanges(git, found, run.scratch, { parent, lfs: request.store.lfs });
  const [stagedTree, [parentTree = "", sinceTree = ""]] = await Promise.all([
    git.text(["write-tree", "--missing-ok"]),
    store.lines(["rev-parse", `${parent}^{tree}`, `${since}^{tree}`]),
  ]);
  const merge = request.merge_parents && (await readConflictedMerge(store, request.merge_parents, sinceTree));
  const protectedTree = merge && protect.length > 0 ? await treeWithoutMarkers(git, merge, run.scratch) : sinceTree;
  const { warnings, ...byGlob } = await restoreProtectedFiles(git, protectedTree, stagedTree, protect);
  const { tree, restored } =
    protect.length > 0 && request.checks
      ? await restoreCheckConfig(git, protectedTree, byGlob.tree, request.checks)
      : { tree: byGlob.tree, restored: [] };

  const [commit, patch, flagged, branchPatch] = await Promise.all([
    tree === parentTree ? undefined : commitAndPack(store, tree, request),
    makePatch(store, sinceTree, tree, request.maxPatchBytes),
    findBranchFlags(store, sinceTree, tree, request),
    writeBranchPatch(store, tree, request),
  ]);
  writeFileSync(request.patchFile, patch.text, { flush: true });
  if (request.binaryPatchFile) writeFileSync(request.binaryPatchFile, patch.binary, { flush: true });
  // Extra work would be built on the commit with the markers.
  const extra = merge
    ? { work: undefined, warnings: [] }
    : await collectAgentGitWork(store, { stagedTree, parentTree }, request);
  const marked = merge && (await findUnresolvedConflictFiles(store, merge, tree)).slice(0, MAX_MARKED_FILES);
  const leftOut = reportLeftOutPaths([...removed, ...found.leftOut, ...staged.leftOut]);
  return {
    commit,
    changes: patch.changes,
    branch_changes: branchPatch?.changes,
    cut_patch_files: patch.files,
    cut_branch_patch_files: branchPatch?.files,
    diff_stat: patch.stat,
    flags: countPathsPerFlag({
      ...flagged,
      check_config_changed: [...(flagged.check_config_changed ?? []), ...restored],
      protected_restored: [...byGlob.restored, ...restored],
    }),
    left_out: leftOut.listed,
    truncated: patch.truncated || leftOut.truncated,
    extra_work: extra.work,
    markers_left: marked?.map((path) => latin1ToUtf8(path).slice(0, MAX_PATH_CHARS)),
    warnings: [...extra.warnings, ...leftOut.warnings, ...staged.warnings, ...warnings],
  };
}

/** Commits the workspace's files, whether or not the agent committed them. */
export const collectWorkspaceChanges: StepFunction<"collect"> = async (request) => {
  try {
    return await commitFiles(request);
  } catch (error) {
    // Otherwise a collection that ran out of space would keep the disk full.
    await resetScratchDir(runDirPaths(request.runDir)).catch(() => {});
    throw error;
  }
};

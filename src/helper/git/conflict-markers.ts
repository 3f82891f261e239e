import type { Git } from "./git-runner.js";
import { conflictLabels } from "./merge-trees.js";
import { type FileChange, listTreeChanges } from "./tree-changes.js";

/** The files that hold one of the labelled markers of merging `tip` onto `base`, as changes since `base`. */
export function listFilesWithConflictMarkers(git: Git, base: string, tip: string, tree: string): Promise<FileChange[]> {
  const { ours, theirs } = conflictLabels(base, tip);
  return listTreeChanges(git, base, tree, `-G<{7} ${ours}|>{7} ${theirs}`);
}

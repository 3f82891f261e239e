import { join } from "node:path";
import type { BytePath } from "../fs-and-paths.js";
import { listFilesWithConflictMarkers } from "../git/conflict-markers.js";
import type { Git } from "../git/git-runner.js";
import { conflictLabels } from "../git/merge-trees.js";
import { setIndexEntries } from "../git/plumbing-commands.js";
import { type FileChange, listTreeChanges } from "../git/tree-changes.js";

const MARKER_LINE = /^(?:={7,8}|(?:<{7,8}|>{7,8}|\|{7,8})(?: .*)?)\r?$/gm;

/** The merge whose conflicts a workspace was given. `marked` holds the files that had markers. */
export interface ConflictedMerge {
  base: string;
  tip: string;
  tree: string;
  marked: FileChange[];
}

export async function readConflictedMerge(
  git: Git,
  [tip, base]: [string, string],
  tree: string,
): Promise<ConflictedMerge> {
  return { base, tip, tree, marked: await listFilesWithConflictMarkers(git, base, tip, tree) };
}

/** The merge with the new base's version of each marked file, so that restoring a protected file restores no marker. */
export async function treeWithoutMarkers(
  git: Git,
  { tree, marked }: ConflictedMerge,
  scratch: string,
): Promise<string> {
  const indexed = git.with({ index: join(scratch, "unmarked-index") });
  await indexed.text(["read-tree", tree]);
  await setIndexEntries(
    indexed,
    marked.map(({ before }) => before),
  );
  return indexed.text(["write-tree", "--missing-ok"]);
}

/**
 * The files that still have markers: a labelled one anywhere, or in a file that had conflicts, more lines that look like
 * markers than its two sides have. So a heading that is underlined with `=======`, or a fixture, is no marker.
 */
export async function findUnresolvedConflictFiles(git: Git, merge: ConflictedMerge, tree: string): Promise<BytePath[]> {
  const { base, tip } = merge;
  const left = new Set((await listFilesWithConflictMarkers(git, base, tip, tree)).map(({ after }) => after.path));
  const marked = new Set(merge.marked.map(({ after }) => after.path));
  const opening = ` ${conflictLabels(base, tip).ours}`;
  const markerLines = async (id: string): Promise<string[]> =>
    (await git.text(["cat-file", "blob", id])).match(MARKER_LINE) ?? [];
  for (const { before, after } of await listTreeChanges(git, merge.tree, tree, "--diff-filter=M")) {
    if (!marked.has(after.path) || left.has(after.path)) continue;
    const [given, now] = await Promise.all([markerLines(before.id), markerLines(after.id)]);
    const conflicts = given.filter((line) => line.includes(opening)).length;
    if (now.length > given.length - 3 * conflicts) left.add(after.path);
  }
  return [...left];
}

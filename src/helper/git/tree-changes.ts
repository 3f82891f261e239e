import type { BytePath } from "../fs-and-paths.js";
import type { Git } from "./git-runner.js";
import type { GitEntry } from "./plumbing-commands.js";

export const ABSENT_FILE_MODE = "000000";
export const SYMLINK_MODE = "120000";
export const EXECUTABLE_MODE = "100755";
export const DIFF_TREE_ARGS = [
  "diff-tree",
  "-r",
  "--find-renames",
  "--no-ext-diff",
  "--no-textconv",
  "--ignore-submodules=none",
];

/** One file in two trees. On a side where it does not exist, its mode is `ABSENT_FILE_MODE`. */
export interface FileChange {
  before: GitEntry;
  after: GitEntry;
  /** Known only with `--numstat`. */
  binary?: boolean;
}

/** Without flags it reads no file's content, and a rename is a deletion and an addition. */
export async function listTreeChanges(git: Git, from: string, to: string, ...flags: string[]): Promise<FileChange[]> {
  const records = await git.records(["diff-tree", "-r", "-z", "--raw", "--ignore-submodules=none", ...flags, from, to]);
  let at = 0;
  const next = (): string => records[at++] ?? "";
  const changes = new Map<BytePath, FileChange>();
  while (records[at]?.startsWith(":")) {
    const [oldMode = "", mode = "", oldId = "", id = "", status = ""] = next().slice(1).split(" ");
    const oldPath = next();
    const path = status.startsWith("R") ? next() : oldPath;
    changes.set(path, { before: { path: oldPath, mode: oldMode, id: oldId }, after: { path, mode, id } });
  }
  while (at < records.length) {
    const counts = next();
    // A rename's two names follow as records of their own.
    const path = counts.replace(/^\S+\t\S+\t/, "") || [next(), next()][1];
    const change = changes.get(path ?? "");
    if (change) change.binary = counts.startsWith("-");
  }
  return [...changes.values()];
}

import { createHash } from "node:crypto";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { deflateSync } from "node:zlib";
import type { BytePath } from "../fs-and-paths.js";
import type { Git } from "./git-runner.js";

export interface TreeMergeResult {
  /** With conflict markers, if need be. */
  tree: string;
  /** By path, what git says of each conflict. */
  conflicts: Map<BytePath, string>;
}

/** The names on the conflict markers. They hold commit ids, so that no file has such a line for another reason. */
export function conflictLabels(base: string, tip: string): { ours: string; theirs: string } {
  return { ours: `new-base-${base.slice(0, 12)}`, theirs: `your-work-${tip.slice(0, 12)}` };
}

/** Writes the object itself, since three more processes for each merge would take most of a long list's time. */
function writeScratchCommit(git: Git, tree: string, parent?: string): string {
  const person = "agentbox <agentbox@localhost> 0 +0000";
  const body = `tree ${tree}\n${parent ? `parent ${parent}\n` : ""}author ${person}\ncommitter ${person}\n\n`;
  const object = `commit ${body.length}\0${body}`;
  const id = createHash(tree.length === 64 ? "sha256" : "sha1")
    .update(object)
    .digest("hex");
  const folder = join(git.options.gitDir, "objects", id.slice(0, 2));
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, id.slice(2)), deflateSync(object));
  return id;
}

/** Reads the records of `merge-tree -z --name-only`: the conflicted paths, an empty record, and then the messages. */
function parseConflicts(records: string[]): Map<BytePath, string> {
  const end = records.indexOf("");
  const conflicts = new Map(records.slice(0, end).map((path) => [path, ""]));
  // A message is the number of its paths, those paths, its type and its text.
  for (let at = end + 1; /^\d+$/.test(records[at] ?? ""); ) {
    const paths = records.slice(at + 1, at + 1 + Number(records[at]));
    const [type = "", text = ""] = records.slice(at + 1 + paths.length, at + 3 + paths.length);
    at += paths.length + 3;
    if (!type.startsWith("CONFLICT")) continue;
    // Some conflicts, such as a folder that was renamed in two ways, leave no file unmerged.
    const unmerged = paths.filter((path) => conflicts.has(path));
    for (const path of unmerged.length > 0 || end > 0 ? unmerged : paths.slice(0, 1)) {
      conflicts.set(path, conflicts.get(path) || text.trim());
    }
  }
  return conflicts;
}

/**
 * Merges three trees in a git dir of our own, which has no merge drivers. Undefined if git lacks an object. Git before
 * 2.40 has no `--merge-base`, so the trees get a history of their own, which also serves where a clone is shallow.
 */
export async function mergeTrees(
  git: Git,
  trees: { base: string; ours: string; theirs: string },
  labels = { ours: "ours", theirs: "theirs" },
): Promise<TreeMergeResult | undefined> {
  if (trees.ours === trees.base) return { tree: trees.theirs, conflicts: new Map() };
  const base = writeScratchCommit(git, trees.base);
  for (const side of ["ours", "theirs"] as const) {
    writeFileSync(
      join(git.options.gitDir, "refs/heads", labels[side]),
      `${writeScratchCommit(git, trees[side], base)}\n`,
    );
  }
  const { ok, stdout } = await git.tryRun([
    "merge-tree",
    "--write-tree",
    "-z",
    "--name-only",
    labels.ours,
    labels.theirs,
  ]);
  const [tree = "", ...records] = stdout.toString("latin1").split("\0");
  if (!/^[0-9a-f]{40,}$/.test(tree)) return undefined;
  const conflicts = ok ? new Map() : parseConflicts(records);
  return ok || conflicts.size > 0 ? { tree, conflicts } : undefined;
}

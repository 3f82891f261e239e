import type { Changes } from "../../contract/public/results.js";
import type { Git } from "../git/git.js";

const MAX_STAT_FILES = 100;
export const DIFF = ["diff-tree", "-r", "--find-renames", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none"];

export interface Patch {
  text: Buffer;
  /** The same for `git apply`, which needs what a reader does not: binary files. Empty if none changed. */
  binary: Buffer;
  stat: string;
  changes: Changes;
  cut: boolean;
}

export const NO_PATCH: Patch = {
  text: Buffer.alloc(0),
  binary: Buffer.alloc(0),
  stat: "",
  changes: { files: 0, insertions: 0, deletions: 0 },
  cut: false,
};

/** `git` must have no work tree or index, where attributes that hide a change could come from. */
export async function makePatch(git: Git, from: string, to: string, maxBytes: number): Promise<Patch> {
  const [patch, stat] = await Promise.all([
    git.head([...DIFF, "--patch", from, to], maxBytes),
    git.text([...DIFF, "--stat=120", "--stat-graph-width=20", `--stat-count=${MAX_STAT_FILES}`, from, to]),
  ]);
  const totals = stat.slice(stat.lastIndexOf("\n") + 1);
  const count = (noun: string): number => Number(new RegExp(`(\\d+) ${noun}`).exec(totals)?.[1] ?? 0);
  const changes = { files: count("file"), insertions: count("insertion"), deletions: count("deletion") };
  const binary = patch.stdout.includes("\nBinary files ")
    ? (await git.head([...DIFF, "--patch", "--binary", from, to], maxBytes)).stdout
    : NO_PATCH.binary;
  return { text: patch.stdout, binary, stat, changes, cut: patch.truncated || changes.files > MAX_STAT_FILES };
}

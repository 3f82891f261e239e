import { join } from "node:path";
import { readPointer } from "../files.js";
import type { Git } from "../git/git.js";
import { makeGitDir } from "../git/git-dir.js";
import { describeObjects } from "../git/objects.js";

/** How many commits to copy. Where older history is damaged, the next number is tried. */
export const DEPTHS = [100_000, 50, 1];
/** Commits are listed first, so those of a large repository come without their oldest folders and files. */
const MAX_LISTED_OBJECTS = 250_000;
const MAX_OLD_BLOB_BYTES = 1 << 20;
/** As git stores them, which is mostly as small deltas. */
const MAX_OLD_STORED_BYTES = 64 << 20;
/** A delta whose base is not copied is stored whole. */
const MAX_OLD_BYTES = 2 ** 31;

export interface History {
  commits: Set<string>;
  /** Those of them whose parents are left out. */
  shallow: string[];
}

/** Reads a repository's objects from a git dir of our own, with history ending at `shallow`. */
export function readObjectsOf(commonDir: string, gitDir: string, like: string, shallow: string[]): Git {
  return makeGitDir(gitDir, { like, shallow }).with({ alternates: [join(commonDir, "objects")] });
}

/** Where the repository's own history ends, if it is a shallow clone. */
export function readShallow(commonDir: string): string[] {
  return readPointer(join(commonDir, "shallow"))?.split("\n") ?? [];
}

/** The newest `depth` commits that a commit can reach. */
export async function walkHistory(commonDir: string, commit: string, depth: number, tmp: string): Promise<History> {
  if (depth === 1) return { commits: new Set([commit]), shallow: [commit] };
  const cut = new Set(readShallow(commonDir));
  const git = readObjectsOf(commonDir, join(tmp, "history.git"), commit, [...cut]);
  const walk = await git.lines(["rev-list", `--max-count=${depth}`, "--parents", commit]);
  const parents = new Map(walk.map((line) => line.split(" ")).map(([id = "", ...rest]) => [id, rest]));
  const ends = [...parents].filter(([id, own]) => cut.has(id) || own.some((one) => !parents.has(one)));
  return { commits: new Set(parents.keys()), shallow: ends.map(([id]) => id) };
}

/** Whether a history goes on past the end of an earlier copy, as it does once a shallow clone has been deepened. */
export function goesPast({ commits, shallow }: History, earlierEnds: string[]): boolean {
  const ends = new Set(shallow);
  return earlierEnds.some((id) => commits.has(id) && !ends.has(id));
}

/** The objects of a commit's history, newest first, without those of the history of `copied`. */
export async function listHistory(git: Git, commit: string, copied: string | undefined): Promise<string[]> {
  const args = ["rev-list", "--objects", "--no-object-names", "--missing=allow-any", commit];
  const { stdout } = await git.head(copied ? [...args, `^${copied}`] : args, MAX_LISTED_OBJECTS * (commit.length + 1));
  return stdout.toString("latin1").split("\n").slice(0, -1);
}

/** Of old objects, the most wanted first: all but the files, and as many of those as fit. */
export async function trimOld(git: Git, ids: string[], maxBlobBytes = MAX_OLD_BLOB_BYTES): Promise<string[]> {
  let [room, storedRoom] = [MAX_OLD_BYTES, MAX_OLD_STORED_BYTES];
  const fits = (size: number, storedSize: number): boolean => {
    if (size > Math.min(room, maxBlobBytes) || storedSize > storedRoom) return false;
    room -= size;
    storedRoom -= storedSize;
    return true;
  };
  return (await describeObjects(git, ids))
    .filter(({ type, size, storedSize }) => type !== "blob" || fits(size, storedSize))
    .map(({ id }) => id);
}

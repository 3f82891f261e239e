import { join } from "node:path";
import { readSmallGitFile } from "../fs-and-paths.js";
import { makeGitDir } from "../git/git-dir.js";
import type { Git } from "../git/git-runner.js";
import { readObjectInfo } from "../git/plumbing-commands.js";

/** How many commits to copy. Where older history is damaged, the next number is tried. */
export const HISTORY_DEPTHS_TO_TRY = [100_000, 50, 1];
/** Git lists commits first, so in a large repository this limit drops only the oldest trees and blobs. */
const MAX_LISTED_OBJECTS = 250_000;
const MAX_OLD_BLOB_BYTES = 1 << 20;
/** The total as git stores the old blobs, which is mostly as small deltas. */
const MAX_OLD_STORED_BYTES = 64 << 20;
/** The total uncompressed, which matters because a delta whose base is not copied is stored whole. */
const MAX_OLD_BYTES = 2 ** 31;

interface CommitHistory {
  commits: Set<string>;
  /** The commits whose parents are left out. */
  shallow: string[];
}

/** Reads a repository's objects from a git dir of our own, with history ending at `shallow`. */
export function openGitOnRepositoryObjects(
  commonDir: string,
  gitDir: string,
  sampleId: string,
  shallow: string[],
): Git {
  return makeGitDir(gitDir, { sampleId, shallow }).with({ alternates: [join(commonDir, "objects")] });
}

/** Where the repository's own history ends, if it is a shallow clone. */
export function readShallowBoundary(commonDir: string): string[] {
  return readSmallGitFile(join(commonDir, "shallow"))?.split("\n") ?? [];
}

/** The newest `depth` commits that a commit can reach. */
export async function readShallowHistory(
  commonDir: string,
  commit: string,
  depth: number,
  tmp: string,
): Promise<CommitHistory> {
  if (depth === 1) return { commits: new Set([commit]), shallow: [commit] };
  const shallowCommits = new Set(readShallowBoundary(commonDir));
  const git = openGitOnRepositoryObjects(commonDir, join(tmp, "history.git"), commit, [...shallowCommits]);
  const walk = await git.lines(["rev-list", `--max-count=${depth}`, "--parents", commit]);
  const parents = new Map(walk.map((line) => line.split(" ")).map(([id = "", ...rest]) => [id, rest]));
  const ends = [...parents].filter(([id, own]) => shallowCommits.has(id) || own.some((one) => !parents.has(one)));
  return { commits: new Set(parents.keys()), shallow: ends.map(([id]) => id) };
}

/** This is true once a shallow clone has been deepened. */
export function isDeeperThanEarlierCopy({ commits, shallow }: CommitHistory, earlierEnds: string[]): boolean {
  const ends = new Set(shallow);
  return earlierEnds.some((id) => commits.has(id) && !ends.has(id));
}

/** The objects of a commit's history, newest first, without those of the history of `copied`. */
export async function listHistoryObjects(git: Git, commit: string, copied: string | undefined): Promise<string[]> {
  const revisions = copied ? [commit, `^${copied}`] : [commit];
  const args = ["rev-list", "--objects", "--no-object-names", "--missing=allow-any", ...revisions];
  const { stdout } = await git.readAtMost(args, MAX_LISTED_OBJECTS * (commit.length + 1));
  return stdout.toString("latin1").split("\n").slice(0, -1);
}

/** Keeps every object that is not a blob, and as many blobs as fit. `ids` has the most important ones first. */
export async function dropBlobsOverSizeLimit(
  git: Git,
  ids: string[],
  maxBlobBytes = MAX_OLD_BLOB_BYTES,
): Promise<string[]> {
  let [bytesLeft, storedBytesLeft] = [MAX_OLD_BYTES, MAX_OLD_STORED_BYTES];
  const fits = (size: number, storedSize: number): boolean => {
    if (size > Math.min(bytesLeft, maxBlobBytes) || storedSize > storedBytesLeft) return false;
    bytesLeft -= size;
    storedBytesLeft -= storedSize;
    return true;
  };
  return (await readObjectInfo(git, ids))
    .filter(({ type, size, storedSize }) => type !== "blob" || fits(size, storedSize))
    .map(({ id }) => id);
}

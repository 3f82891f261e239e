import { join } from "node:path";
import { readPointer } from "../files.js";
import type { Git } from "../git/git.js";
import { makeGitDir } from "../git/git-dir.js";
import { describeObjects } from "../git/objects.js";

const MAX_COMMITS = 50;
const MAX_OLD_BLOB_BYTES = 1 << 20;
const MAX_OLD_BYTES = 32 << 20;

/** Reads a repository's objects from a git dir of our own, with history ending at `shallow`. */
export function readObjectsOf(commonDir: string, gitDir: string, like: string, shallow: string[]): Git {
  return makeGitDir(gitDir, { like, shallow }).with({ alternates: [join(commonDir, "objects")] });
}

/** Where the recent history of a commit ends. If it cannot be walked, that is at the commit itself. */
export async function findBoundary(commonDir: string, commit: string, tmp: string): Promise<string[]> {
  const cut = readPointer(join(commonDir, "shallow"))?.split("\n") ?? [];
  const git = readObjectsOf(commonDir, join(tmp, "history.git"), commit, cut);
  const walk = await git.lines(["rev-list", `--max-count=${MAX_COMMITS}`, "--parents", commit]).catch(() => undefined);
  if (!walk) return [commit];
  const parents = new Map(walk.map((line) => line.split(" ")).map(([id = "", ...rest]) => [id, rest]));
  return [...parents].filter(([id, own]) => cut.includes(id) || own.some((one) => !parents.has(one))).map(([id]) => id);
}

/** Of a history's objects, newest first: the commits and folders, and as many of the old files as fit. */
export async function trimHistory(git: Git, older: string[]): Promise<string[]> {
  let room = MAX_OLD_BYTES;
  const fits = (size: number): boolean => {
    if (size > Math.min(room, MAX_OLD_BLOB_BYTES)) return false;
    room -= size;
    return true;
  };
  return (await describeObjects(git, older))
    .filter(({ type, size }) => type !== "blob" || fits(size))
    .map(({ id }) => id);
}

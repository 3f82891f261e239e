import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { lstatIfPresent } from "../files.js";
import type { Git } from "../git/git.js";
import { makeGitDir } from "../git/git-dir.js";
import type { RepositoryRequest } from "../step-types.js";
import { type Location, locate } from "./locate.js";
import { gitIn } from "./open.js";

const MERGE_TIMEOUT_MS = 20_000;

/** A git dir of ours over the repository's objects, so that its config has no say and a merge writes nothing there. */
export function openForMerging({ common_dir, alternates }: Location, like: string, tmp: string): Git {
  const git = makeGitDir(join(tmp, "merge.git"), { like });
  const shallow = join(common_dir, "shallow");
  if (lstatIfPresent(shallow)?.isFile()) copyFileSync(shallow, join(git.place.gitDir, "shallow"));
  return git.with({ alternates: [join(common_dir, "objects"), ...alternates], timeoutMs: MERGE_TIMEOUT_MS });
}

/** Undefined when git cannot tell: the two share no history, or a partial clone lacks a file. */
export async function mergesCleanly(git: Git, ours: string, theirs: string): Promise<boolean | undefined> {
  const { ok, stdout } = await git.attempt([
    "merge-tree",
    "--write-tree",
    "--name-only",
    "--no-messages",
    ours,
    theirs,
  ]);
  // A conflict still gives a tree, and an error gives none.
  return ok || (/^[0-9a-f]{40,}\n/.test(stdout.toString("latin1")) ? false : undefined);
}

/** Whether a commit of the repository merges into the HEAD of the checkout that the task was started from. */
export async function mergesIntoHead(
  { roots, repository }: RepositoryRequest,
  commit: string,
  tmp: string,
): Promise<boolean | undefined> {
  const found = locate(roots, repository.work_tree);
  if (found.git_dir !== repository.git_dir || found.common_dir !== repository.common_dir) return undefined;
  const head = await gitIn(found.git_dir, tmp).text(["rev-parse", "--verify", "HEAD^{commit}"]);
  const git = openForMerging(found, commit, tmp);
  return (await git.attempt(["merge-base", "--is-ancestor", head, commit])).ok || mergesCleanly(git, head, commit);
}

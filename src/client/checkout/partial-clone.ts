import { join } from "node:path";
import { readdirIfPresent } from "../../helper/fs-and-paths.js";
import { type Git, joinWithNewlines } from "../../helper/git/git-runner.js";
import { listReachableObjects } from "../../helper/git/plumbing-commands.js";
import { type Checkout, checkoutRefusedError, runGitWithUserConfig, summariseGitStderr } from "./open-checkout.js";

export function isPartialClone({ common_dir }: Checkout): boolean {
  return readdirIfPresent(join(common_dir, "objects", "pack")).some((name) => name.endsWith(".promisor"));
}

export async function listAbsentObjects(git: Git, revisions: string[]): Promise<string[]> {
  return (await listReachableObjects(git, revisions, "--quiet")).missing;
}

/** As git fetches a file that a partial clone lacks: it adds objects and nothing else. */
const FETCH_OBJECTS = [
  ["-c", "fetch.negotiationAlgorithm=noop", "-c", "fetch.writeCommitGraph=false", "fetch", "--quiet", "--no-tags"],
  ["--no-write-fetch-head", "--no-auto-gc", "--recurse-submodules=no", "--filter=blob:none", "--stdin"],
].flat();

/** Fetches what `revisions` need from the clone's own remote, since a mirror holds only whole commits. */
export async function fetchAbsentObjects(
  checkout: Checkout,
  git: Git,
  revisions: string[],
  tmp: string,
): Promise<void> {
  const remote = Object.keys(checkout.remotes).flatMap((key) => /^remote\.(.+)\.promisor$/.exec(key)?.[1] ?? []);
  const args = ["-c", `core.hooksPath=${join(tmp, "no-hooks")}`, ...FETCH_OBJECTS, "--", remote[0] ?? "origin"];
  // A clone that lacks folders learns of their files only once it has the folders.
  for (const _ of ["folders", "files"]) {
    const absent = await listAbsentObjects(git, revisions);
    if (absent.length === 0) return;
    const { ok, stderr } = await runGitWithUserConfig(checkout.git_dir, args, joinWithNewlines(absent));
    if (ok) continue;
    throw checkoutRefusedError(
      `This partial clone lacks ${absent.length} of the commit's objects, and git cannot fetch them (${summariseGitStderr(stderr)}); make its remote reachable, or use a full clone.`,
    );
  }
}

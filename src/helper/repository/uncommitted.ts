import { copyFileSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import type { Warning } from "../../contract/public/results.js";
import { listIfPresent, lstatIfPresent } from "../files.js";
import type { Git } from "../git/git.js";
import { makeGitDir } from "../git/git-dir.js";
import type { Location } from "./locate.js";

/** The settings that decide what counts as a change. None of them names a program. */
const HARMLESS_KEYS = "^core\\.(filemode|autocrlf|eol|symlinks|ignorecase|trustctime|checkstat|excludesfile)$";

async function harmlessConfig(repo: Git): Promise<Record<string, string>> {
  const { stdout } = await repo.attempt(["config", "-z", "--get-regexp", HARMLESS_KEYS]);
  const settings = stdout.toString().split("\0").slice(0, -1);
  return Object.fromEntries(
    settings.map((setting) => setting.split("\n")).map(([key, value = "true"]) => [key, value]),
  );
}

/** Git on the user's index and files, from a git dir of our own, where no filter is defined. */
export async function openCheckout(repo: Git, location: Location, commit: string, tmp: string): Promise<Git> {
  const gitDir = join(tmp, "status.git");
  const git = makeGitDir(gitDir, { like: commit, head: commit, shallow: [commit] }).with({
    workTree: location.work_tree,
    index: join(location.git_dir, "index"),
    alternates: [join(location.common_dir, "objects")],
    config: { ...(await harmlessConfig(repo)), "core.splitIndex": "false" },
  });
  rmSync(join(gitDir, "info"), { recursive: true });
  symlinkSync(join(location.common_dir, "info"), join(gitDir, "info"));
  for (const name of listIfPresent(location.git_dir)) {
    const file = join(location.git_dir, name);
    // A copy, since git touches this file whenever it reads it.
    if (name.startsWith("sharedindex.") && lstatIfPresent(file)?.isFile()) copyFileSync(file, join(gitDir, name));
  }
  return git;
}

async function isDirty(repo: Git, location: Location, commit: string, tmp: string): Promise<boolean> {
  const git = await openCheckout(repo, location, commit, tmp);
  const { stdout } = await git.head(["status", "--porcelain", "--no-renames", "--ignore-submodules=all"], 1);
  return stdout.length > 0;
}

export async function uncommittedWarnings(
  repo: Git,
  location: Location,
  commit: string,
  tmp: string,
): Promise<Warning[]> {
  if (location.work_tree === location.git_dir) return [];
  const dirty = await isDirty(repo, location, commit, tmp).catch(() => undefined);
  if (dirty === false) return [];
  const message = dirty
    ? "The checkout has uncommitted changes, which the task does not see; commit them or use include_uncommitted if it needs them."
    : "Git could not tell whether the checkout has uncommitted changes; if it has, the task does not see them.";
  return [{ code: "uncommitted_changes", message }];
}

import { copyFileSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import type { Warning } from "../../contract/public/results.js";
import { UNCOMMITTED_CHANGES_WARNING, uncommittedLeftOutWarning } from "../../contract/public/uncommitted-warnings.js";
import { type BytePath, joinBytePath, lstatIfPresent, readdirIfPresent } from "../fs-and-paths.js";
import { makeGitDir } from "../git/git-dir.js";
import type { Git } from "../git/git-runner.js";
import {
  listModifiedFiles,
  listReachableObjects,
  packObjectsInto,
  readFilterAttributes,
  updateIndex,
} from "../git/plumbing-commands.js";
import { repositoryRefusedError } from "../step-error.js";
import type { StepFunction } from "../step-types.js";
import { copyGitIndex } from "../workspace/run-dir.js";
import { locateRepository, type RepositoryLocation } from "./locate-repository.js";
import { openUserRepository } from "./open-repository.js";
import { readManifests } from "./read-manifests.js";
import { findUnchangedLfsFiles } from "./unchanged-lfs-files.js";

/** The settings that decide what counts as a change. None of them names a program. */
export const SAFE_GIT_CONFIG_KEY_PATTERN =
  "^core\\.(filemode|autocrlf|eol|symlinks|ignorecase|precomposeunicode|longpaths|trustctime|checkstat|excludesfile)$";

/** A checkout. Without `settings`, those of its own config apply. */
export type WorkTreeLocation = RepositoryLocation & { settings?: Record<string, string> };

/** Parses the output of `git config -z`. */
export function parseGitSettings(stdout: Buffer): Record<string, string> {
  const settings = stdout.toString().split("\0").slice(0, -1);
  return Object.fromEntries(
    settings.map((setting) => setting.split("\n")).map(([key, value = "true"]) => [key, value]),
  );
}

async function harmlessConfig(gitDir: string, tmp: string): Promise<Record<string, string>> {
  const { stdout } = await openUserRepository(gitDir, tmp).tryRun([
    "config",
    "-z",
    "--get-regexp",
    SAFE_GIT_CONFIG_KEY_PATTERN,
  ]);
  return parseGitSettings(stdout);
}

/** Reads the user's index and files through a git dir of our own, so that none of their filters can run. */
async function openUserWorkTree(location: WorkTreeLocation, commit: string, tmp: string): Promise<Git> {
  const gitDir = join(tmp, "status.git");
  const git = makeGitDir(gitDir, { sampleId: commit, head: commit, shallow: [commit] }).with({
    workTree: location.work_tree,
    index: join(location.git_dir, "index"),
    alternates: [join(location.common_dir, "objects")],
    config: { ...(location.settings ?? (await harmlessConfig(location.git_dir, tmp))), "core.splitIndex": "false" },
  });
  rmSync(join(gitDir, "info"), { recursive: true });
  symlinkSync(join(location.common_dir, "info"), join(gitDir, "info"), "junction");
  for (const name of readdirIfPresent(location.git_dir)) {
    const file = join(location.git_dir, name);
    // A copy, since git touches this file whenever it reads it.
    if (name.startsWith("sharedindex.") && lstatIfPresent(file)?.isFile()) copyFileSync(file, join(gitDir, name));
  }
  return git;
}

const MAX_STATUS_BYTES = 4 * 1024 * 1024;
/** A record of `git status` for a file of which only the content differs, and only from the index's. */
const CONTENT_DIFFERS = /^1 \.M \S+ \d+ (\d+) \1 \w+ (\w+) (.+)$/s;

async function isDirty(location: WorkTreeLocation, commit: string, tmp: string): Promise<boolean> {
  const git = await openUserWorkTree(location, commit, tmp);
  const status = ["status", "--porcelain=2", "-z", "--no-renames", "--ignore-submodules=all"];
  const { stdout, truncated } = await git.readAtMost(status, MAX_STATUS_BYTES);
  const records = stdout.toString("latin1").split("\0").slice(0, -1);
  const touched = records.flatMap((record) => {
    const [, mode = "", id = "", path] = CONTENT_DIFFERS.exec(record) ?? [];
    return path ? [{ mode, id, path }] : [];
  });
  if (truncated || touched.length < records.length) return true;
  return (await findUnchangedLfsFiles(git, location.work_tree, touched)).size < touched.length;
}

export async function uncommittedChangesWarnings(
  location: WorkTreeLocation,
  commit: string,
  tmp: string,
): Promise<Warning[]> {
  if (location.work_tree === location.git_dir) return [];
  const dirty = await isDirty(location, commit, tmp).catch(() => undefined);
  if (dirty === false) return [];
  if (dirty) return [UNCOMMITTED_CHANGES_WARNING];
  const message =
    "Git could not tell whether the checkout has uncommitted changes; if it has, the task does not see them.";
  return [{ ...UNCOMMITTED_CHANGES_WARNING, message }];
}

const CAPTURE_MESSAGE = "Uncommitted changes\n\nThe working tree as it was when the task began.\n";

/** Commits the working tree into a git dir under `tmp`, which `git` reads. It changes only a copy of the index. */
export async function commitWorkTree(
  location: WorkTreeLocation,
  { parent, maxFileBytes }: { parent: string; maxFileBytes: number },
  tmp: string,
): Promise<{ git: Git; commit: string; leftOut: number; warnings: Warning[] }> {
  if (location.work_tree === location.git_dir) {
    throw repositoryRefusedError(
      "A bare repository has no working tree; leave include_uncommitted out, or name a checkout.",
    );
  }
  const index = join(tmp, "index");
  const git = (await openUserWorkTree(location, parent, tmp)).with({ index });
  if (lstatIfPresent(join(location.git_dir, "index"))) copyGitIndex(join(location.git_dir, "index"), index);
  else await git.text(["read-tree", parent]);

  const [touched, added] = await Promise.all([
    listModifiedFiles(git),
    git.records(["ls-files", "--others", "--exclude-standard", "-z"]),
  ]);
  const unchanged = await findUnchangedLfsFiles(git, location.work_tree, [...touched.values()]);
  const paths = [...touched.keys(), ...added].filter((path) => !unchanged.has(path));
  const filters = await readFilterAttributes(git, paths);
  const [deleted, changed, skipped]: [BytePath[], BytePath[], BytePath[]] = [[], [], []];
  for (const path of paths) {
    const stats =
      touched.get(path)?.status === "D" ? undefined : lstatIfPresent(joinBytePath(location.work_tree, path));
    const readable = stats?.isSymbolicLink() || (stats?.isFile() && stats.mode & 0o400 && stats.size <= maxFileBytes);
    if (!stats || (stats.isDirectory() && touched.has(path))) deleted.push(path);
    // A filter cannot run here, and may be what keeps the file's content secret.
    else (readable && !filters.has(path) ? changed : skipped).push(path);
  }
  await updateIndex(git, ["--force-remove"], deleted);
  await updateIndex(git, ["--add", "--replace", "--remove"], changed);

  const warnings = skipped.length > 0 ? [uncommittedLeftOutWarning(skipped.length)] : [];
  const tree = await git.text(["write-tree", "--missing-ok"]);
  if (tree === (await git.text(["rev-parse", `${parent}^{tree}`])))
    return { git, commit: parent, leftOut: skipped.length, warnings };
  const commit = await git.text(["commit-tree", "-p", parent, tree], CAPTURE_MESSAGE);
  return { git, commit, leftOut: skipped.length, warnings };
}

/** Commits the user's working tree into the conversation's object store. */
export const captureUncommittedChanges: StepFunction<"capture"> = async (request, tmp) => {
  const { roots, repository, parent, into } = request;
  const location = locateRepository(roots, repository.work_tree);
  if (location.git_dir !== repository.git_dir)
    throw repositoryRefusedError("The repository has just been replaced; try again.");
  const { git, commit, warnings } = await commitWorkTree(location, request, tmp);
  if (commit === parent) return { commit, warnings };
  await packObjectsInto(into, git, (await listReachableObjects(git, [commit, `^${parent}`])).present);
  return { commit, manifests: await readManifests(git, parent, commit).catch(() => undefined), warnings };
};

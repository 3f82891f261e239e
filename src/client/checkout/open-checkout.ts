import { statSync } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { AgentboxError, hasCode } from "../../contract/errors.js";
import type { Git } from "../../helper/git/git-runner.js";
import { openGitOnRepositoryObjects, readShallowBoundary } from "../../helper/repository/commit-history.js";
import type { RepositoryLocation } from "../../helper/repository/locate-repository.js";
import { openUserRepository } from "../../helper/repository/open-repository.js";
import { explainMissingCommit, resolveCommitId } from "../../helper/repository/resolve-repository.js";
import { parseGitSettings, SAFE_GIT_CONFIG_KEY_PATTERN } from "../../helper/repository/uncommitted-changes.js";
import { type ProcessResult, tryRunProcess } from "../../helper/subprocess.js";
import { errnoCode } from "../../util/errors.js";

/** A repository on the client's machine. */
export interface Checkout extends RepositoryLocation {
  /** What counts as a change, from all of the user's config files. To read its files, use `withGlobalIgnoreFile`. */
  settings: Record<string, string>;
  /** The `remote.*` keys. */
  remotes: Record<string, string>;
}

/** The first with `merge-tree --write-tree`. */
const OLDEST_GIT = { major: 2, minor: 38 };

/** A git hook that calls agentbox has these set, and they would override the folder that is named. */
const NAMES_A_REPOSITORY = /^GIT_(DIR|WORK_TREE|COMMON_DIR|INDEX_FILE|OBJECT_DIRECTORY|PREFIX|NAMESPACE)$/i;

export const checkoutRefusedError = (sentence: string): AgentboxError =>
  new AgentboxError("repository_refused", sentence);

/** Runs git with the user's own config and logins. Everything else uses `Git`, which runs nothing of theirs. */
export async function runGitWithUserConfig(folder: string, args: string[], input?: string): Promise<ProcessResult> {
  const kept = Object.entries(process.env).filter(([name]) => !NAMES_A_REPOSITORY.test(name));
  const env = { ...Object.fromEntries(kept), GIT_TERMINAL_PROMPT: "0" };
  try {
    return await tryRunProcess(["git", "-C", folder, ...args], { env, input: Buffer.from(input ?? "") });
  } catch (cause) {
    if (errnoCode(cause) !== "ENOENT") throw cause;
    throw new AgentboxError("invalid_state", "git is not on PATH; install it, since an upload needs it.", { cause });
  }
}

/** The last thing that git said, for the end of a sentence. */
export function summariseGitStderr(stderr: string): string {
  const lines = Buffer.from(stderr, "latin1").toString().trim().split(/\r?\n/);
  const line = lines.find((one) => /^(fatal|error):/.test(one)) ?? lines.at(-1) ?? "";
  return line.slice(0, 300).replace(/\.$/, "");
}

let isGitRecent = false;

async function assertGitVersion(): Promise<void> {
  if (isGitRecent) return;
  const { stdout } = await runGitWithUserConfig("", ["version"]);
  const [major = 0, minor = 0] = /(\d+)\.(\d+)/.exec(stdout.toString())?.slice(1).map(Number) ?? [];
  isGitRecent = major > OLDEST_GIT.major || (major === OLDEST_GIT.major && minor >= OLDEST_GIT.minor);
  if (isGitRecent) return;
  const sentence = `An upload needs git ${OLDEST_GIT.major}.${OLDEST_GIT.minor} or later, and this is ${major}.${minor}; install a newer one.`;
  throw new AgentboxError("invalid_state", sentence);
}

function isFolder(path: string): boolean {
  try {
    return statSync(path).isDirectory();
  } catch {
    return false;
  }
}

/** Finds the repository that holds a folder. */
export async function openCheckout(folder: string): Promise<Checkout> {
  const quoted = JSON.stringify(folder);
  if (!isFolder(folder))
    throw checkoutRefusedError(`The path ${quoted} is not a folder on this machine; check repo_path.`);
  // The last flag fails where there is no working tree, after the others have printed.
  const flags = ["--path-format=absolute", "--git-dir", "--git-common-dir", "--show-toplevel"];
  const [paths, config] = await Promise.all([
    runGitWithUserConfig(folder, ["rev-parse", ...flags]),
    runGitWithUserConfig(folder, ["config", "-z", "--get-regexp", `${SAFE_GIT_CONFIG_KEY_PATTERN}|^remote\\.`]),
    assertGitVersion(),
  ]);
  const [git_dir, common_dir, work_tree] = paths.stdout.toString().split("\n").filter(Boolean);
  if (!git_dir || !common_dir) {
    throw checkoutRefusedError(
      `The folder ${quoted} is not in a git repository that git will open (${summariseGitStderr(paths.stderr)}).`,
    );
  }
  const entries = Object.entries(parseGitSettings(config.stdout));
  return {
    // Git writes a Windows path with forward slashes.
    work_tree: resolve(work_tree ?? git_dir),
    git_dir: resolve(git_dir),
    common_dir: resolve(common_dir),
    // Git follows the repository's own list.
    alternates: [],
    settings: Object.fromEntries(entries.filter(([key]) => key.startsWith("core."))),
    remotes: Object.fromEntries(entries.filter(([key]) => key.startsWith("remote."))),
  };
}

/** What the user's global ignore file hides must not leave the machine, and `Git` has no home in which to find it. */
export async function withGlobalIgnoreFile(checkout: Checkout): Promise<Checkout> {
  const { work_tree: folder, settings } = checkout;
  const { XDG_CONFIG_HOME } = process.env;
  const usual = XDG_CONFIG_HOME ? join(XDG_CONFIG_HOME, "git/ignore") : "~/.config/git/ignore";
  const { ok, stdout } = await runGitWithUserConfig(folder, [
    "config",
    "--type=path",
    "--default",
    usual,
    "core.excludesfile",
  ]);
  const file = stdout.toString().replace(/\n$/, "");
  return ok ? { ...checkout, settings: { ...settings, "core.excludesfile": file } } : checkout;
}

export async function openCheckoutIfAny(folder: string | undefined): Promise<Checkout | undefined> {
  try {
    return folder === undefined ? undefined : await openCheckout(folder);
  } catch (error) {
    if (hasCode(error, "repository_refused")) return undefined;
    throw error;
  }
}

/** For refs and objects. It reads neither the index nor files. */
export const openGitForRefs = ({ git_dir }: Checkout): Git => openUserRepository(git_dir, git_dir);

/** Reads the checkout's objects through a git dir of our own, which never fetches. History also ends at `shallow`. */
export function openGitForObjects(
  { common_dir }: Checkout,
  gitDir: string,
  sampleId: string,
  shallow: string[] = [],
): Git {
  return openGitOnRepositoryObjects(common_dir, gitDir, sampleId, [...readShallowBoundary(common_dir), ...shallow]);
}

export async function requireCommit(checkout: Checkout, revision?: string): Promise<string> {
  const git = openGitForRefs(checkout);
  const commit = await resolveCommitId(git, revision ?? "HEAD");
  if (commit) return commit;
  throw checkoutRefusedError(await explainMissingCommit(git, checkout.work_tree, revision));
}

export async function withTempFolder<T>(use: (folder: string) => Promise<T>): Promise<T> {
  const folder = await mkdtemp(join(tmpdir(), "agentbox-"));
  try {
    return await use(folder);
  } finally {
    await rm(folder, { recursive: true, force: true, maxRetries: 3 });
  }
}

import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { AgentboxError, hasCode } from "../../contract/errors.js";
import type { MirroredTask, TaskBranch } from "../../contract/public/upload-api.js";
import type { Git } from "../../helper/git/git-runner.js";
import { filterExistingCommits, listReachableObjects } from "../../helper/git/plumbing-commands.js";
import { copyObjects, filterMissingObjects, hasAllReachableObjects } from "../../helper/repository/deliver-branch.js";
import { openGitForBranches } from "./local-branches.js";
import type { MirrorConnection } from "./mirror-connection.js";
import { type Checkout, openGitForObjects, summariseGitStderr, withTempFolder } from "./open-checkout.js";
import { isPartialClone } from "./partial-clone.js";
import { toExcludedRevisions } from "./upload-commits.js";

/** The most that a download takes. */
const MAX_HAVES = 1000;
const RECENT_COMMITS = 200;

const failure = (sentence: string): AgentboxError => new AgentboxError("repository", sentence);

/** Checks every object as `git fsck --strict` does. The pack stays in `quarantine`, which the repository does not read. */
async function indexPack(quarantine: Git, pack: AsyncIterable<Buffer>): Promise<void> {
  const input = Readable.from(pack);
  const { child, ended } = quarantine.spawn(["index-pack", "--stdin", "--fix-thin", "--fsck-objects"], input);
  let broken: unknown;
  input.on("error", (error) => {
    broken = error;
    child.stdin.destroy();
  });
  child.stdout.resume();
  const { ok, stderr } = await ended;
  if (broken) throw broken;
  if (!ok)
    throw failure(
      `Git found the download malformed or unsafe (${summariseGitStderr(stderr)}), so none of it was added.`,
    );
}

async function areConnected(repo: Git, branches: TaskBranch[]): Promise<boolean> {
  return (await Promise.all(branches.map(({ commit }) => hasAllReachableObjects(repo, commit)))).every(Boolean);
}

async function downloadInto(
  connection: MirrorConnection,
  checkout: Checkout,
  quarantine: Git,
  request: { handle: string; have: string[] },
): Promise<TaskBranch[]> {
  const { branches } = await connection.download(request, (pack) => indexPack(quarantine, pack));
  const repo = openGitForBranches(checkout);
  const revisions = [...branches.map(({ commit }) => commit), ...toExcludedRevisions(request.have)];
  const reached = await listReachableObjects(quarantine, revisions).catch(() => undefined);
  // Only the repository itself can tell which absent objects its remote has promised.
  if (reached && (reached.missing.length === 0 || isPartialClone(checkout))) {
    // Only what the branches reach is added, whatever else the pack holds.
    await copyObjects(quarantine, repo, await filterMissingObjects(repo, reached.present));
    if (await areConnected(repo, branches)) return branches;
  }
  throw failure("The repository lacks the history that the task began from; fetch it and try again.");
}

/** Adds the objects of a task's branches to the repository, and gives those branches. It moves no ref. */
export function downloadObjects(
  connection: MirrorConnection,
  checkout: Checkout,
  { handle, bases, branches }: MirroredTask,
): Promise<TaskBranch[]> {
  return withTempFolder(async (tmp) => {
    const repo = openGitForBranches(checkout);
    const sampleId = branches[0]?.commit ?? "";
    const quarantine = (): Git => openGitForObjects(checkout, mkdtempSync(join(tmp, "download-")), sampleId);
    const commits = branches.map(({ commit }) => commit);
    const recent = await repo.lines(["rev-list", `--max-count=${RECENT_COMMITS}`, "--branches", "--remotes"]);
    const offered = [...bases, ...branches.flatMap(({ fetched }) => fetched ?? []), ...recent];
    const present = await filterExistingCommits(quarantine(), [...commits, ...offered]);
    if (commits.every((id) => present.includes(id)) && (await areConnected(repo, branches))) return branches;
    const have = present.filter((id) => offered.includes(id)).slice(0, MAX_HAVES);
    try {
      return await downloadInto(connection, checkout, quarantine(), { handle, have });
    } catch (error) {
      if (have.length === 0 || !hasCode(error, "repository")) throw error;
      // A shallow or partial clone has a commit without all that the mirror has with it.
      return downloadInto(connection, checkout, quarantine(), { handle, have: [] });
    }
  });
}

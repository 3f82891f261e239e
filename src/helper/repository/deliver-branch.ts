import { rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { syncDir } from "../../util/files.js";
import { readSmallGitFile } from "../fs-and-paths.js";
import { openGitOnObjectStores } from "../git/git-dir.js";
import { type Git, joinWithNewlines } from "../git/git-runner.js";
import { listReachableObjects, readObjectInfo } from "../git/plumbing-commands.js";
import { repositoryRefusedError, StepError } from "../step-error.js";
import type { StepFunction, StepRequest } from "../step-types.js";
import { BRANCH_REF_PREFIX, chooseDeliveryBranch, type DeliveryTarget, readBranches } from "./choose-branch.js";
import { openGitOnRepositoryObjects } from "./commit-history.js";
import { readFolderId } from "./find-moved-repository.js";
import { openRepositoryForWriting } from "./open-repository.js";
import { makeSmallPack } from "./thin-pack.js";
import { mergesCleanlyIntoHead } from "./trial-merge.js";

/** As in `git fetch`: fewer objects than this are stored loose, more as one pack. */
const UNPACK_LIMIT = 100;
const MAX_REF_ATTEMPTS = 3;
export const DELIVERY_REFLOG_MESSAGE = "agentbox: deliver";

/** Checks only the objects that agents made, since an old fault in the user's own must not block a delivery. */
export async function fsckCollectedObjects(store: Git, results: string): Promise<void> {
  const config = { "fsck.gitmodulesMissing": "ignore", "fsck.gitattributesMissing": "ignore" };
  const git = store.with({ objects: results, alternates: [], config });
  const { ok, stderr } = await git.tryRun(["fsck", "--strict", "--no-dangling"]);
  if (ok) return;
  const sentence = "Git found the result's objects malformed or unsafe, so they were not added to the repository.";
  throw new StepError("repository", sentence, { cause: new Error(stderr) });
}

export async function filterMissingObjects(git: Git, ids: string[]): Promise<string[]> {
  const checked = await git.lines(["cat-file", "--batch-check=%(objectname)"], ids);
  return checked.filter((line) => line.endsWith(" missing")).map((line) => line.replace(" missing", ""));
}

export async function listMissingObjects(store: Git, reader: Git, revisions: string[]): Promise<string[]> {
  return filterMissingObjects(reader, (await listReachableObjects(store, revisions)).present);
}

export async function copyObjects(store: Git, writer: Git, missing: string[]): Promise<void> {
  if (missing.length === 0) return;
  const receive = missing.length < UNPACK_LIMIT ? ["unpack-objects", "-q"] : ["index-pack", "--stdin"];
  await store.pipe(["pack-objects", "-q", "--window=0", "--stdout"], joinWithNewlines(missing), writer, receive);
}

export async function hasAllReachableObjects(repo: Git, commit: string): Promise<boolean> {
  const walk = ["rev-list", "--objects", "--quiet", "--missing=allow-promisor", commit];
  return (await repo.tryRun([...walk, "--ignore-missing", "--not", "--all"])).ok;
}

/** Otherwise another repository that took the folder's place would be given the work, and all its history. */
async function assertSameHistory(request: StepRequest<"deliver">, store: Git, tmp: string): Promise<void> {
  const { repository, commit, folderId } = request;
  if (folderId !== undefined && folderId === readFolderId(repository.common_dir)) return;
  const objects = openGitOnRepositoryObjects(repository.common_dir, join(tmp, "known.git"), commit, []);
  if ((await readObjectInfo(objects, request.store.bases)).length > 0) return;
  if ((await readObjectInfo(objects, await store.lines(["rev-list", commit]))).length > 0) return;
  const path = JSON.stringify(repository.mirror?.name ?? repository.work_tree);
  throw repositoryRefusedError(`The repository at ${path} no longer has the history of this task, or never had it.`);
}

/** Git syncs a ref's content but not its name, and the repository may be on another disk than the stored outcome. */
function syncRefFolder(folder: string): void {
  try {
    syncDir(folder);
  } catch {
    // A reftable has no such folder, and some file systems cannot sync one. The branch is there all the same.
  }
}

export async function moveBranch(reader: Git, writer: Git, requested: DeliveryTarget): Promise<string> {
  const unusable = new Set<string>();
  for (;;) {
    const branches = await readBranches(reader);
    const branch = chooseDeliveryBranch(branches, requested, unusable);
    const tip = branches.tips.get(branch) ?? "";
    if (tip === requested.commit) return branch;
    const ref = BRANCH_REF_PREFIX + branch;
    // A lock file that names this commit was left by an earlier delivery that was killed.
    const lock = join(writer.options.gitDir, `${ref}.lock`);
    if (readSmallGitFile(lock) === requested.commit) rmSync(lock);
    const update = ["update-ref", "--no-deref", "-m", DELIVERY_REFLOG_MESSAGE, ref, requested.commit, tip];
    const { ok, stderr } = await writer.tryRun(update);
    if (ok) {
      syncRefFolder(dirname(lock));
      return branch;
    }
    if (unusable.add(branch).size === MAX_REF_ATTEMPTS) throw new Error(stderr);
  }
}

/** Adds objects and moves one ref. `git fetch` would also run the user's hooks and gc, and write FETCH_HEAD. */
export const deliverBranch: StepFunction<"deliver"> = async (request, tmp) => {
  const { commit, packWithout: have } = request;
  const { reader, writer } = openRepositoryForWriting(request, tmp);
  const store = openGitOnObjectStores(join(tmp, "store.git"), request.store, commit);
  await assertSameHistory(request, store, tmp);
  const missing = listMissingObjects(store, reader, [commit, ...request.store.bases.map((base) => `^${base}`)]);
  // If both fail, fsck's error is the more useful one.
  await Promise.all([fsckCollectedObjects(store, request.store.results), missing.catch(() => {})]);
  await copyObjects(store, writer, await missing);
  if (!(await hasAllReachableObjects(reader, commit))) {
    // The user has rewritten and pruned the base meanwhile. Our copy may have the missing objects.
    await copyObjects(store, writer, await listMissingObjects(store, reader, [commit]));
    if (!(await hasAllReachableObjects(reader, commit))) {
      const sentence = "The repository no longer has the history that the task began from; fetch it and try again.";
      throw new StepError("repository", sentence);
    }
  }
  const [branch, merges_cleanly, pack] = await Promise.all([
    moveBranch(reader, writer, request),
    // A failure of the trial merge or of the pack must not fail the delivery.
    mergesCleanlyIntoHead(request, commit, tmp).catch(() => undefined),
    have && missing.then((added) => makeSmallPack(reader, { commit, have, added })).catch(() => undefined),
  ]);
  if (branch === request.branch) return { branch, merges_cleanly, pack, warnings: [] };
  const message = `${request.branch} was moved, checked out or blocked by another ref, so the work is on ${branch}.`;
  return { branch, merges_cleanly, pack, warnings: [{ code: "branch_renamed", message }] };
};

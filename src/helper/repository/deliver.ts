import { rmSync } from "node:fs";
import { join } from "node:path";
import { StepError } from "../errors.js";
import { readPointer } from "../files.js";
import { asLines, type Git } from "../git/git.js";
import { openStore } from "../git/git-dir.js";
import { listObjects } from "../git/objects.js";
import type { StepRequest, StepResult } from "../step-types.js";
import { chooseBranch, HEADS, readBranches, type Wish } from "./branches.js";
import { mergesIntoHead } from "./merge.js";
import { reopenToWrite } from "./open.js";

/** As in `git fetch`: fewer objects than this are stored loose, more as one pack. */
const UNPACK_LIMIT = 100;
const MAX_REF_ATTEMPTS = 3;

/** Checks what agents made, and only that: an old oddity in the user's own objects must not block a delivery. */
async function checkResults(store: Git, results: string): Promise<void> {
  const config = { "fsck.gitmodulesMissing": "ignore", "fsck.gitattributesMissing": "ignore" };
  const git = store.with({ objects: results, alternates: [], config });
  const { ok, stderr } = await git.attempt(["fsck", "--strict", "--no-dangling"]);
  if (ok) return;
  const sentence = "Git found the result's objects malformed or unsafe, so they were not added to the repository.";
  throw new StepError("repository", sentence, { cause: new Error(stderr) });
}

async function listLacking(store: Git, reader: Git, revisions: string[]): Promise<string[]> {
  const { present } = await listObjects(store, revisions);
  const checked = await reader.lines(["cat-file", "--batch-check=%(objectname)"], asLines(present));
  return checked.filter((line) => line.endsWith(" missing")).map((line) => line.replace(" missing", ""));
}

async function copyObjects(store: Git, writer: Git, lacking: string[]): Promise<void> {
  if (lacking.length === 0) return;
  const receive = lacking.length < UNPACK_LIMIT ? ["unpack-objects", "-q"] : ["index-pack", "--stdin"];
  await store.pipe(["pack-objects", "-q", "--window=0", "--stdout"], asLines(lacking), writer, receive);
}

async function isConnected(repo: Git, commit: string): Promise<boolean> {
  const walk = ["rev-list", "--objects", "--quiet", "--missing=allow-promisor", commit];
  return (await repo.attempt([...walk, "--ignore-missing", "--not", "--all"])).ok;
}

async function moveBranch(reader: Git, writer: Git, wish: Wish): Promise<string> {
  const unusable = new Set<string>();
  for (;;) {
    const branches = await readBranches(reader);
    const branch = chooseBranch(branches, wish, unusable);
    const tip = branches.tips.get(branch) ?? "";
    if (tip === wish.commit) return branch;
    // A lock that holds this very commit was left by a delivery of ours that was killed.
    const lock = join(writer.place.gitDir, `${HEADS}${branch}.lock`);
    if (readPointer(lock) === wish.commit) rmSync(lock);
    const update = ["update-ref", "--no-deref", "-m", "agentbox: deliver", HEADS + branch, wish.commit, tip];
    const { ok, stderr } = await writer.attempt(update);
    if (ok) return branch;
    if (unusable.add(branch).size === MAX_REF_ATTEMPTS) throw new Error(stderr);
  }
}

/** Adds objects and moves one ref. `git fetch` would also run the user's hooks and gc, and write FETCH_HEAD. */
export async function deliver(request: StepRequest<"deliver">, tmp: string): Promise<StepResult<"deliver">> {
  const { commit } = request;
  const { reader, writer } = reopenToWrite(request, tmp);
  const store = openStore(join(tmp, "store.git"), request.store, commit);
  const lacking = listLacking(store, reader, [commit, ...request.store.bases.map((base) => `^${base}`)]);
  // If both fail, the check says why.
  await Promise.all([checkResults(store, request.store.results), lacking.catch(() => {})]);
  await copyObjects(store, writer, await lacking);
  if (!(await isConnected(reader, commit))) {
    // The user has rewritten and pruned the base meanwhile. Our copy of it may close the gap.
    await copyObjects(store, writer, await listLacking(store, reader, [commit]));
    if (!(await isConnected(reader, commit))) {
      const sentence = "The repository no longer has the history that the task began from; fetch it and try again.";
      throw new StepError("repository", sentence);
    }
  }
  const [branch, merges_cleanly] = await Promise.all([
    moveBranch(reader, writer, request),
    // Nothing that goes wrong here may say that the work was not delivered.
    mergesIntoHead(request, commit, tmp).catch(() => undefined),
  ]);
  if (branch === request.branch) return { branch, merges_cleanly, warnings: [] };
  const message = `${request.branch} was moved, checked out or blocked by another ref, so the work is on ${branch}.`;
  return { branch, merges_cleanly, warnings: [{ code: "branch_renamed", message }] };
}

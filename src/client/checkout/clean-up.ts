import { isBatchId } from "../../contract/batch-id.js";
import { AgentboxError, hasCode } from "../../contract/errors.js";
import type { Request } from "../../contract/public/api.js";
import { identifiesOneBranch, normaliseBranchOrHandle } from "../../contract/public/branch-or-handle.js";
import type { MergedCleanupResult } from "../../contract/public/maintenance-api.js";
import type { CleanupRequest } from "../../contract/public/requests.js";
import type { CleanupResult, Warning } from "../../contract/public/results.js";
import type { MirroredTask } from "../../contract/public/upload-api.js";
import { listMergedBranches, requireDeletableBranchTip } from "../../helper/repository/branch-cleanup.js";
import { BRANCH_REF_PREFIX } from "../../helper/repository/choose-branch.js";
import { parseDurationMs } from "../../util/units.js";
import { fetchTask, findTaskCheckout } from "./fetch-task.js";
import {
  findDeliveredBranch,
  listTaskBranches,
  openGitForBranches,
  parseHandleOrBranchName,
} from "./local-branches.js";
import { type Checkout, openCheckout, openCheckoutIfAny, withTempFolder } from "./open-checkout.js";
import { reportTaskBranchStatus } from "./report-branch-status.js";
import { localRepoPathOf } from "./upload-for-requests.js";
import { toClientError, type UploadModeContext } from "./upload-mode-context.js";

const judge = (checkout: Checkout, branch: string, force: boolean): Promise<string | undefined> =>
  withTempFolder((tmp) => requireDeletableBranchTip(checkout, { branch, force }, tmp));

/** Git refuses if the branch has moved since it was judged. */
async function deleteAt(checkout: Checkout, branch: string, commit: string | undefined): Promise<void> {
  if (commit)
    await openGitForBranches(checkout).text(["update-ref", "--no-deref", "-d", BRANCH_REF_PREFIX + branch, commit]);
}

async function deleteOnlyHere(checkout: Checkout, branch: string, force: boolean): Promise<CleanupResult> {
  const commit = await judge(checkout, branch, force);
  await deleteAt(checkout, branch, commit);
  return { repo: checkout.work_tree, branch, branch_deleted: commit !== undefined, commit, scratch_removed: false };
}

/** One that is not merged or is checked out stays. */
async function deleteExtraBranches(
  checkout: Checkout,
  handle: string,
  force: boolean,
): Promise<Pick<CleanupResult, "extra_branches_deleted" | "warnings">> {
  const [deleted, warnings]: [{ branch: string; commit: string }[], Warning[]] = [[], []];
  for (const { branch, commit } of (await listTaskBranches(checkout, handle, true)).reverse()) {
    try {
      await deleteOnlyHere(checkout, branch, force);
      deleted.push({ branch, commit });
    } catch (thrown) {
      const { code, message } = toClientError(thrown);
      if (code !== "wrong_state") throw thrown;
      warnings.push({ code: "extra_branch_kept", message });
    }
  }
  return { ...(deleted.length > 0 && { extra_branches_deleted: deleted }), ...(warnings.length > 0 && { warnings }) };
}

/** Deletes a local branch and, if the task's latest work is on it, the task's files on the host. */
async function cleanUpUploaded(
  call: UploadModeContext,
  checkout: Checkout,
  task: MirroredTask & { repository: string },
  { name, force, withExtras }: { name: string; force: boolean; withExtras: boolean },
): Promise<CleanupResult> {
  const { handle, repository, branches, bases } = task;
  if (task.running) {
    throw new AgentboxError(
      "wrong_state",
      `The task ${handle} is still running; wait for it or cancel it, then clean up.`,
    );
  }
  const onHost = branches.find(({ branch }) => !parseHandleOrBranchName(branch)?.isExtra);
  // Work that this repository lacks has to be judged too. Another clone may have fetched it and be gone, as a CI job's is.
  const lacksWork = async (): Promise<boolean> =>
    branches.some(({ commit, fetched }) => commit !== fetched) ||
    (onHost !== undefined && !(await findDeliveredBranch(checkout, onHost, true)));
  if (!force && (await lacksWork())) await fetchTask(call.connection, checkout, task);
  const latest = (await listTaskBranches(checkout, handle))[0]?.branch ?? onHost?.branch ?? `agent/${handle}`;
  const branch = name === handle ? latest : name;
  if (branch !== latest) return { ...(await deleteOnlyHere(checkout, branch, force)), handle };
  const commit = await judge(checkout, branch, force).catch(async (error) => {
    // Git cannot always see in a task's own branch that it was merged through an integrated one.
    const isRefused = !force && toClientError(error).code === "wrong_state";
    if (isRefused && (await reportTaskBranchStatus(call, checkout, handle))?.merged_through)
      return judge(checkout, branch, true);
    throw error;
  });
  // The branch is merged here, which the mirror cannot see. Giving the commit that was judged as HEAD leaves the host
  // its other reasons to refuse, and makes it refuse newer work.
  const upload = { repository, head: onHost?.commit ?? bases[0] };
  const request = { branch: handle, force, repo_path: checkout.work_tree, upload };
  const { scratch_removed, warnings } = await call.run("cleanup_delegation", request);
  // Extra work is in this repository by now. If the mirror kept its copy, a later fetch would bring it back.
  const keptExtras = warnings?.some(({ code }) => code === "extra_branch_kept");
  if (keptExtras) await call.run("cleanup_delegation", { ...request, force: true });
  await deleteAt(checkout, branch, commit);
  // If this fails, the next list tells the host.
  await reportTaskBranchStatus(call, checkout, handle, commit).catch(() => {});
  const extras = withExtras && (await deleteExtraBranches(checkout, handle, force));
  const repo = checkout.work_tree;
  return { repo, branch, handle, branch_deleted: commit !== undefined, commit, scratch_removed, ...extras };
}

/** A batch has no files on the host, so only its local branch is cleaned up. */
const isUploaded = (task: MirroredTask | undefined): task is MirroredTask & { repository: string } =>
  task?.repository !== undefined && !isBatchId(task.handle);

async function hasBranch(checkout: Checkout, branch: string): Promise<boolean> {
  return (await openGitForBranches(checkout).tryRun(["show-ref", "--verify", "-q", BRANCH_REF_PREFIX + branch])).ok;
}

/** `cleanup_delegation`, judged by the local repository. */
export async function cleanUpTask(call: UploadModeContext, given: CleanupRequest): Promise<CleanupResult> {
  if (!identifiesOneBranch(given)) return call.run("cleanup_delegation", given);
  const request = normaliseBranchOrHandle(given);
  const folder = localRepoPathOf(request);
  if (folder === undefined && (request.repo_path ?? request.repo_url ?? request.upload) !== undefined) {
    return call.run("cleanup_delegation", request);
  }
  const name = String(request.branch).replace(/^refs\/heads\//, "");
  const handle = parseHandleOrBranchName(name)?.handle;
  const force = request.force === true;
  const task = handle === undefined ? undefined : await call.connection.findTask(handle);
  if (isUploaded(task)) {
    const checkout = await findTaskCheckout(task, name === handle ? [task.repo, folder] : [folder, task.repo]);
    if (checkout) return cleanUpUploaded(call, checkout, task, { name, force, withExtras: true });
  }
  const checkout = handle === undefined ? undefined : await openCheckoutIfAny(folder);
  const branch = checkout && name === handle ? (await listTaskBranches(checkout, name))[0]?.branch : name;
  const isHere = checkout && branch && (await hasBranch(checkout, branch));
  // As on the host, a branch that was fetched into another clone is deleted only there.
  if (isHere && name !== handle) return deleteOnlyHere(checkout, branch, force);
  try {
    return await call.run("cleanup_delegation", { ...request, repo_path: undefined });
  } catch (error) {
    // The host has forgotten the task, and only the branch is left.
    if (isHere && hasCode(error, "not_found", "invalid_request")) return deleteOnlyHere(checkout, branch, force);
    throw error;
  }
}

/** A follow-up that changed nothing leaves the branch's last commit as old as it was. */
async function assertIdleSince(call: UploadModeContext, { handle }: MirroredTask, before: number): Promise<void> {
  const { completed_at } = await call.run("dispatch_inspect", { handle });
  if (completed_at === undefined) throw new AgentboxError("wrong_state", `The task ${handle} is still running.`);
  if (Date.parse(completed_at) <= before) return;
  throw new AgentboxError("wrong_state", `The task ${handle} was in use more recently than that.`);
}

/** `cleanup_merged`, judged by the local repository. */
export async function cleanUpMerged(
  call: UploadModeContext,
  request: Request<"cleanup_merged">,
): Promise<MergedCleanupResult> {
  const folder = localRepoPathOf(request);
  const { older_than = "0", dry_run = false } = request;
  const ageMs = parseDurationMs(String(older_than));
  if (folder === undefined || ageMs === undefined) return call.run("cleanup_merged", request);
  const checkout = await openCheckout(folder);
  // With no age, the host's clock being ahead of ours must not keep a branch.
  const before = ageMs === 0 ? Number.POSITIVE_INFINITY : Date.now() - ageMs;
  const result: MergedCleanupResult = { repo: checkout.work_tree, dry_run, deleted: [], kept: [] };
  for (const branch of await withTempFolder((tmp) => listMergedBranches(checkout, before, tmp))) {
    // A person's own `agent/notes` is not ours to delete.
    const handle = parseHandleOrBranchName(branch)?.handle;
    if (handle === undefined) continue;
    try {
      const task = await call.connection.findTask(handle);
      if (isUploaded(task)) await assertIdleSince(call, task, before);
      const remove = (): Promise<CleanupResult> =>
        isUploaded(task)
          ? cleanUpUploaded(call, checkout, task, { name: branch, force: false, withExtras: false })
          : deleteOnlyHere(checkout, branch, false);
      result.deleted.push({ branch, commit: dry_run ? undefined : (await remove()).commit });
    } catch (thrown) {
      const error = toClientError(thrown);
      if (!hasCode(error, "wrong_state", "not_found", "repository")) throw thrown;
      result.kept.push({ branch, reason: error.message });
    }
  }
  return result;
}

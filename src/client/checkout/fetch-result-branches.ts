import { join } from "node:path";
import type { BatchResult, TaskOrBatchResult } from "../../contract/public/batch.js";
import type { Result, Warning } from "../../contract/public/results.js";
import { FLAG_MESSAGES } from "../../contract/public/review-flags.js";
import { resolveCommitId } from "../../helper/repository/resolve-repository.js";
import { mergesCleanly, openForTrialMerge } from "../../helper/repository/trial-merge.js";
import type { FetchedBranch } from "../fetch-types.js";
import { branchRenamedWarnings, fetchTask, findTaskCheckout } from "./fetch-task.js";
import { type Checkout, openGitForRefs, withTempFolder } from "./open-checkout.js";
import { mapWithFetchConcurrency, toClientError, type UploadModeContext } from "./upload-mode-context.js";

interface Arrival {
  checkout?: Checkout;
  branches: FetchedBranch[];
  warnings: Warning[];
}

function notFetched(handle: string, reason: string): Arrival {
  const message = `The branch is on the host but not in your repository yet. ${reason} To get it, run \`agentbox fetch ${handle}\` in a clone.`;
  return { branches: [], warnings: [{ code: "not_fetched", message }] };
}

/** Fetches an uploaded task's branches to where it began. A failure is a warning, so that the result still shows. */
async function fetchOrWarn({ connection, folder }: UploadModeContext, handle: string, into?: string): Promise<Arrival> {
  try {
    const task = await connection.findTask(handle);
    if (!task?.repository || task.branches.length === 0) return { branches: [], warnings: [] };
    const checkout = await findTaskCheckout(task, into ? [into] : [task.repo, folder]);
    if (!checkout) return notFetched(handle, "The checkout in which the task began is not found on this machine.");
    const branches = await fetchTask(connection, checkout, task);
    return { checkout, branches, warnings: branchRenamedWarnings(branches) };
  } catch (error) {
    return notFetched(handle, toClientError(error).message);
  }
}

function localName(branches: FetchedBranch[], name: string): string {
  return branches.find(({ host_branch }) => host_branch === name)?.branch ?? name;
}

/** The host knows only the HEAD that was uploaded, and the user may have committed since. */
function mergesIntoHead(checkout: Checkout, commit: string, base: string | undefined): Promise<boolean | undefined> {
  return withTempFolder(async (tmp) => {
    const head = await resolveCommitId(openGitForRefs(checkout), "HEAD");
    if (head && head === base) return true;
    return head ? mergesCleanly(openForTrialMerge(checkout, commit, join(tmp, "merge")), head, commit) : undefined;
  }).catch(() => undefined);
}

/** A task's result, once its branches are in the local repository and under the names that they have there. */
export async function withTaskBranchesFetched(call: UploadModeContext, result: Result, into?: string): Promise<Result> {
  const { state, handle, branch, commit, extra_branches: extras, review_flags: flags } = result;
  if (state === "running" || !(branch || extras?.length)) return result;
  const { checkout, branches, warnings } = await fetchOrWarn(call, handle, into);
  const warned = { ...result, warnings: [...result.warnings, ...warnings] };
  if (!checkout) return warned;
  const merges_cleanly = branch && commit ? await mergesIntoHead(checkout, commit, result.base) : undefined;
  const conflict = { code: "merge_conflict" as const, message: FLAG_MESSAGES.merge_conflict };
  const others = flags?.filter(({ code }) => code !== conflict.code);
  return {
    ...warned,
    repo: checkout.work_tree,
    ...(branch && { branch: localName(branches, branch) }),
    ...(extras && { extra_branches: extras.map((extra) => ({ ...extra, branch: localName(branches, extra.branch) })) }),
    ...(merges_cleanly !== undefined && {
      merges_cleanly,
      review_flags: merges_cleanly ? others : [...(others ?? []), conflict],
    }),
  };
}

/** A batch's result, once its integrated branch and those of the tasks that it shows are in the local repository. */
export async function withBatchBranchesFetched(call: UploadModeContext, result: BatchResult): Promise<BatchResult> {
  const { batch_id, integration } = result;
  // The integrated branch goes first, since it is the one to merge.
  const integrated = batch_id !== undefined && integration?.branch ? [await fetchOrWarn(call, batch_id)] : [];
  const ended = result.tasks.filter(({ state, cleaned_up }) => state !== "running" && !cleaned_up);
  const repaired = integration?.included.flatMap(({ handle, repaired }) => (repaired && handle) || []) ?? [];
  const handles = [...new Set([...ended.map(({ handle }) => handle), ...repaired])];
  const arrivals = [...integrated, ...(await mapWithFetchConcurrency(handles, (handle) => fetchOrWarn(call, handle)))];
  const names = new Map(arrivals.flatMap(({ branches }) => branches.map((each) => [each.host_branch, each.branch])));
  const local = <T extends { branch?: string | undefined }>(owner: T): T =>
    owner.branch ? { ...owner, branch: names.get(owner.branch) ?? owner.branch } : owner;
  return {
    ...result,
    ...(integration && {
      integration: {
        ...local(integration),
        included: integration.included.map(local),
        left_out: integration.left_out.map(local),
      },
    }),
    tasks: result.tasks.map(local),
    conflicts: result.conflicts.map((pair) => pair.map((name) => names.get(name) ?? name)),
    warnings: [...result.warnings, ...summarise(arrivals.flatMap(({ warnings }) => warnings))],
  };
}

export async function withTaskOrBatchFetched(
  call: UploadModeContext,
  result: TaskOrBatchResult,
): Promise<TaskOrBatchResult> {
  if (!result.batch) return withTaskBranchesFetched(call, result);
  const batch = await withBatchBranchesFetched(call, result.batch);
  const warnings = [...result.warnings, ...batch.warnings.slice(result.batch.warnings.length)];
  return { ...result, ...(result.branch && { branch: batch.integration?.branch }), warnings, batch };
}

/** A batch's answer has a size limit, and one cause may fail a hundred fetches. */
function summarise(warnings: Warning[]): Warning[] {
  const [first, ...rest] = warnings.filter(({ code }) => code === "not_fetched");
  if (!first || rest.length === 0) return warnings;
  const message = `${first.message} ${rest.length} more tasks were not fetched; \`agentbox fetch\` gets them all.`;
  return [...warnings.filter(({ code }) => code !== first.code), { ...first, message }];
}

import { isAbsolute } from "node:path";
import { isBatchId } from "../../contract/batch-id.js";
import { AgentboxError } from "../../contract/errors.js";
import { revisionSchema } from "../../contract/identifiers.js";
import { type BatchRequest, type BatchTask, withBatchDefaults } from "../../contract/public/batch.js";
import { identifiesOneBranch, normaliseBranchOrHandle } from "../../contract/public/branch-or-handle.js";
import { type RunEvaluationRequest, runEvaluationRequestSchema } from "../../contract/public/evaluation-api.js";
import { type IntegrateRequest, integrateRequestSchema } from "../../contract/public/integrate-api.js";
import type { CheckRequest, ContinueRequest, RepositoryFields } from "../../contract/public/requests.js";
import type { Warning } from "../../contract/public/results.js";
import type { UploadedCommits } from "../../contract/public/upload-api.js";
import { resolveCommitId } from "../../helper/repository/resolve-repository.js";
import { isObject } from "../../util/json.js";
import { branchRenamedWarnings, fetchTask, findTaskCheckout } from "./fetch-task.js";
import { listTaskBranches, parseHandleOrBranchName } from "./local-branches.js";
import { type Checkout, openCheckout, openCheckoutIfAny, openGitForRefs, requireCommit } from "./open-checkout.js";
import { findRepositoryKey } from "./repository-key.js";
import { type UploadedCheckout, uploadCheckout } from "./upload-checkout.js";
import { toClientError, type UploadModeContext } from "./upload-mode-context.js";

// Each function uploads what a request names, and gives the request that the host takes. One that the host will refuse
// is left as it is, so that the refusal is logged and has the host's wording.

export interface RequestAfterUpload<Request> {
  request: Request;
  warnings: Warning[];
}

type Start = RepositoryFields & { base_ref?: string | undefined; include_uncommitted?: boolean | undefined };

const unchanged = <Request>(request: Request): RequestAfterUpload<Request> => ({ request, warnings: [] });

/** The folder on this machine that a request names. */
export function localRepoPathOf({ repo_path, repo_url, upload }: RepositoryFields): string | undefined {
  const isLocal = typeof repo_path === "string" && isAbsolute(repo_path) && repo_url === undefined && !upload;
  return isLocal && !repo_path.includes("\0") ? repo_path : undefined;
}

/** A revision may name the branch of a task that ended while nobody waited. */
async function fetchIfTaskBranch(
  { connection }: UploadModeContext,
  checkout: Checkout,
  revision: string,
): Promise<void> {
  const handle = parseHandleOrBranchName(revision)?.handle;
  const task = handle === undefined ? undefined : await connection.findTask(handle);
  if (task?.repository && (await findTaskCheckout(task, [checkout.work_tree]))) {
    await fetchTask(connection, checkout, task);
  }
}

/** The commit of `base_ref`, in which a task's handle stands for its branch. */
async function findBaseCommit(call: UploadModeContext, checkout: Checkout, revision: string): Promise<string> {
  await fetchIfTaskBranch(call, checkout, revision);
  const isHandle = parseHandleOrBranchName(revision)?.handle === revision;
  const [ofTask] = isHandle ? await listTaskBranches(checkout, revision) : [];
  return ofTask?.commit ?? requireCommit(checkout, revision);
}

interface PlannedStart {
  checkout: Checkout;
  base: string | undefined;
  uncommitted: boolean;
}

async function planStart(call: UploadModeContext, start: Start): Promise<PlannedStart | undefined> {
  const folder = localRepoPathOf(start);
  const { base_ref, include_uncommitted } = start;
  if (folder === undefined || !revisionSchema.optional().safeParse(base_ref).success) return undefined;
  const checkout = await openCheckout(folder);
  const base = base_ref === undefined ? undefined : await findBaseCommit(call, checkout, base_ref);
  return { checkout, base, uncommitted: include_uncommitted === true && base === undefined };
}

function uploadFor(
  { connection }: UploadModeContext,
  checkout: Checkout,
  plans: PlannedStart[],
): Promise<UploadedCheckout> {
  return uploadCheckout(connection, checkout, {
    commits: plans.flatMap(({ base }) => base ?? []),
    uncommitted: plans.some(({ uncommitted }) => uncommitted),
    dirty: plans.some(({ base, uncommitted }) => !base && !uncommitted),
  });
}

function uploadFields(plan: PlannedStart, uploaded: UploadedCheckout): { repo_path: string; upload: UploadedCommits } {
  const { checkout, base, uncommitted } = plan;
  const own = uncommitted ? uploaded.uncommitted : base ? { base } : { dirty: uploaded.dirty };
  return { repo_path: checkout.work_tree, upload: { ...uploaded.common, ...own } };
}

export async function uploadForTaskStart<Request extends Start>(
  call: UploadModeContext,
  request: Request,
): Promise<RequestAfterUpload<Request>> {
  const plan = await planStart(call, request);
  if (!plan) return unchanged(request);
  const uploaded = await uploadFor(call, plan.checkout, [plan]);
  return { request: { ...request, ...uploadFields(plan, uploaded) }, warnings: uploaded.warnings };
}

function refuseBatchTask(index: number, cause: unknown): never {
  const { code, message: reason } = toClientError(cause);
  if (code !== "repository_refused") throw cause;
  throw new AgentboxError(code, `tasks.${index} is refused: ${reason}`, { cause, batchTask: { index, reason } });
}

const START_OPTIONS = ["repo_path", "repo_url", "upload", "base_ref", "include_uncommitted"] as const;

/** Each checkout is read and uploaded once, so that all its tasks start from the same commits. */
export async function uploadForBatch(
  call: UploadModeContext,
  batch: BatchRequest,
): Promise<RequestAfterUpload<BatchRequest>> {
  if (!Array.isArray(batch.tasks) || !batch.tasks.every(isObject)) return unchanged(batch);
  const known = new Map<string, PlannedStart | undefined>();
  const plans: (PlannedStart | undefined)[] = [];
  for (const [index, own] of batch.tasks.entries()) {
    const start = withBatchDefaults(batch, own);
    const key = JSON.stringify([localRepoPathOf(start), start.base_ref, start.include_uncommitted]);
    if (!known.has(key)) known.set(key, await planStart(call, start).catch((error) => refuseBatchTask(index, error)));
    plans.push(known.get(key));
  }
  const distinct = [...known.values()].filter((plan) => plan !== undefined);
  const uploads = new Map<string, UploadedCheckout>();
  for (const { checkout } of distinct) {
    const together = distinct.filter((plan) => plan.checkout.git_dir === checkout.git_dir);
    if (!uploads.has(checkout.git_dir)) uploads.set(checkout.git_dir, await uploadFor(call, checkout, together));
  }
  const fieldsOf = (plan: PlannedStart | undefined): Partial<ReturnType<typeof uploadFields>> => {
    const uploaded = plan && uploads.get(plan.checkout.git_dir);
    return uploaded ? uploadFields(plan, uploaded) : {};
  };
  // Said once for all tasks that inherit their start, so that the request does not grow by a copy for each.
  const inherits = (own: BatchTask): boolean => START_OPTIONS.every((name) => own[name] === undefined);
  const shared = fieldsOf(plans[batch.tasks.findIndex(inherits)]);
  const tasks = batch.tasks.map((own, index) => (inherits(own) ? own : { ...own, ...fieldsOf(plans[index]) }));
  return {
    request: { ...batch, ...shared, tasks },
    warnings: [...uploads.values()].flatMap(({ warnings }) => warnings),
  };
}

/** A follow-up goes on from the local branch. That gets the last result first, or it would seem to have dropped it. */
export async function uploadForFollowUp(
  call: UploadModeContext,
  request: ContinueRequest,
): Promise<RequestAfterUpload<ContinueRequest>> {
  const { connection, folder } = call;
  if (typeof request.handle !== "string" || request.upload) return unchanged(request);
  const task = await connection.findTask(request.handle);
  const checkout = task?.repository && !task.running && (await findTaskCheckout(task, [task.repo, folder]));
  if (!checkout) return unchanged(request);
  const fetched = await fetchTask(connection, checkout, task);
  const warnings = branchRenamedWarnings(fetched.filter(({ updated }) => updated)).map(({ code, message }) => ({
    code,
    message: `${message} A follow-up goes on from the last result, without any commits of yours that it lacks.`,
  }));
  const tip = (await listTaskBranches(checkout, task.handle))[0]?.commit;
  const needs = { repository: task.repository, commits: tip ? [tip] : [] };
  const { common } = await uploadCheckout(connection, checkout, needs);
  return { request: { ...request, upload: { ...common, branch_tip: tip } }, warnings };
}

/** The checkout and the commit that a check's `branch` means here. Undefined if only the host can know. */
async function findCheckedCommit(
  call: UploadModeContext,
  revision: string,
  folder: string | undefined,
): Promise<{ checkout: Checkout; branch: string; base: string } | undefined> {
  const handle = parseHandleOrBranchName(revision)?.handle;
  const task = handle === undefined ? undefined : await call.connection.findTask(handle);
  const isHandle = revision === task?.handle;
  const own = task?.repository && (await findTaskCheckout(task, isHandle ? [task.repo, folder] : [folder, task.repo]));
  if (own) await fetchTask(call.connection, own, task);
  if (handle === undefined && folder !== undefined) {
    const checkout = await openCheckout(folder);
    return { checkout, branch: revision, base: await requireCommit(checkout, revision) };
  }
  const checkout = own || (await openCheckoutIfAny(folder));
  const branch = isHandle ? own && (await listTaskBranches(own, revision))[0]?.branch : revision;
  const base = checkout && branch && (await resolveCommitId(openGitForRefs(checkout), branch));
  return base ? { checkout, branch, base } : undefined;
}

export async function uploadForCheck(
  call: UploadModeContext,
  given: CheckRequest,
): Promise<RequestAfterUpload<CheckRequest>> {
  if (!identifiesOneBranch(given)) return unchanged(given);
  const request = normaliseBranchOrHandle(given);
  const folder = localRepoPathOf(request);
  const namesOther = folder === undefined && (request.repo_path ?? request.repo_url ?? request.upload) !== undefined;
  if (namesOther || !revisionSchema.safeParse(request.branch).success) return unchanged(request);
  const found = await findCheckedCommit(call, request.branch, folder);
  if (!found) return unchanged({ ...request, repo_path: undefined });
  const { checkout, branch, base } = found;
  const { common, warnings } = await uploadCheckout(call.connection, checkout, { commits: [base] });
  return { request: { ...request, branch, repo_path: checkout.work_tree, upload: { ...common, base } }, warnings };
}

/** Sends HEAD and the branches as they are here. A task's branch gets its last result first. */
export async function uploadForIntegration(
  call: UploadModeContext,
  request: IntegrateRequest,
): Promise<RequestAfterUpload<IntegrateRequest>> {
  const folder = localRepoPathOf(request);
  const names = integrateRequestSchema.shape.branches.safeParse(request.branches).data;
  const plan = names && folder !== undefined ? await planStart(call, request) : undefined;
  if (!names || !plan) return unchanged(request);
  const { checkout, base } = plan;
  const tips = new Map<string, string>();
  for (const name of names.filter((each) => !isBatchId(each))) {
    await fetchIfTaskBranch(call, checkout, name);
    const isHandle = parseHandleOrBranchName(name)?.handle === name;
    // A task that has no branch here is one that only the host can know.
    const tip = isHandle ? (await listTaskBranches(checkout, name))[0]?.commit : await requireCommit(checkout, name);
    if (tip) tips.set(name, tip);
  }
  const commits = [...new Set([...(base ? [base] : []), ...tips.values()])];
  const { common, warnings } = await uploadCheckout(call.connection, checkout, { commits });
  const uploaded = { upload: { ...common, base }, uploaded_tips: Object.fromEntries(tips) };
  return { request: { ...request, repo_path: checkout.work_tree, ...uploaded }, warnings };
}

/** Sends HEAD with its history, and any other commit that has hidden tests. Only this side knows what their names mean. */
export async function uploadForEvaluation(
  call: UploadModeContext,
  request: RunEvaluationRequest,
): Promise<RequestAfterUpload<RunEvaluationRequest>> {
  const folder = localRepoPathOf(request);
  const given = runEvaluationRequestSchema.shape.tasks.safeParse(request.tasks).data;
  if (folder === undefined || !given) return unchanged(request);
  const checkout = await openCheckout(folder);
  const tasks: typeof given = [];
  for (const [index, task] of given.entries()) {
    const pin = (name: string): Promise<string> =>
      requireCommit(checkout, name).catch((error) => refuseBatchTask(index, error));
    tasks.push({ ...task, base: await pin(task.base), tests_from: task.tests_from && (await pin(task.tests_from)) });
  }
  const commits = [...new Set(tasks.map(({ base, tests_from }) => tests_from ?? base))];
  const { common, warnings } = await uploadCheckout(call.connection, checkout, { commits });
  return { request: { ...request, tasks, repo_path: checkout.work_tree, upload: common }, warnings };
}

export async function withRepositoryKey<Request extends RepositoryFields>(request: Request): Promise<Request> {
  const folder = localRepoPathOf(request);
  if (folder === undefined) return request;
  const checkout = await openCheckout(folder);
  const repository = await findRepositoryKey(checkout, await requireCommit(checkout));
  return { ...request, repo_path: checkout.work_tree, upload: { repository } };
}

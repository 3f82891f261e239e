import type { Logger } from "pino";
import type { z } from "zod";
import { AgentboxError } from "../../contract/errors.js";
import { USERLESS_ADMIN_NAME } from "../../contract/identifiers.js";
import type { PublicApi } from "../../contract/public/api.js";
import { normaliseBranchOrHandle, type RequestWithBranch } from "../../contract/public/branch-or-handle.js";
import type { ResponseOf } from "../../contract/public/operation-types.js";
import type { CleanupRequest, TaskSelector } from "../../contract/public/requests.js";
import type { ApiCall } from "../access/caller.js";
import { buildReport, findEvaluation, listEvaluations } from "../evaluations/build-report.js";
import { mineTasks } from "../evaluations/mine-tasks.js";
import { createModelScoreSummariser } from "../evaluations/model-score-summaries.js";
import { runEvaluation } from "../evaluations/run-evaluation.js";
import type { SpaceReclaimer } from "../lifecycle/space-reclaimer.js";
import { readDelegationLog, readDelegationStats } from "../log/read-log.js";
import { type DrainDeps, drainServer } from "../maintenance/drain.js";
import { collectGarbage, type GcDeps } from "../maintenance/gc.js";
import type { ModelOperationDeps } from "../model-servers/model-operations.js";
import { listModels, loadModel, probeModel, unloadModel } from "../model-servers/model-operations.js";
import type { BatchLifecycle } from "../plans/batch-lifecycle.js";
import {
  cancelBatch,
  delegateBatch,
  findRequestedBatch,
  inspectBatch,
  integrateBranches,
  waitForBatchResult,
} from "../plans/batch-operations.js";
import { explainBatch } from "../plans/explain-batch.js";
import { listPlans, readPlan } from "../plans/read-plan.js";
import { buildTaskResult } from "../results/build-result.js";
import { buildTaskOrCheckResult } from "../results/check-as-task-result.js";
import { explainTask } from "../results/explanation.js";
import type { ResultDeps } from "../results/result-without-untrusted.js";
import { ConflictFinder } from "../review/conflict-finder.js";
import { readConversation } from "../review/read-conversation.js";
import { readDiff } from "../review/read-diff.js";
import { readReview } from "../review/read-review.js";
import { type GpuHistoryRecorder, readGpuHistory } from "../scheduler/gpu-history.js";
import type { Batch, Invocation } from "../store/records.js";
import type { Store } from "../store/store.js";
import { cancelCheck, cancelTask } from "../tasks/cancel.js";
import { type CleanupDeps, cleanUpMergedBranches, cleanUpTask } from "../tasks/cleanup.js";
import { continueTask } from "../tasks/continue-task.js";
import { deliverTask } from "../tasks/deliver-task.js";
import { findRequestedInvocation } from "../tasks/find-invocation.js";
import { throwInvalidRequest } from "../tasks/invalid-request.js";
import { listAgentOptions } from "../tasks/list-agent-options.js";
import { listActiveTasks, listDelegations } from "../tasks/list-tasks.js";
import { onboardRepository } from "../tasks/onboard-repository.js";
import { readTaskOutput, readTaskPatch, readTaskSteps } from "../tasks/read-task-output.js";
import { findGitCommonDir } from "../tasks/repository-source.js";
import { retryTask } from "../tasks/retry-task.js";
import { parseHandleFromBranch } from "../tasks/task-handles.js";
import { type AdmissionDeps, startCheck, startTask } from "../tasks/validate-and-start.js";
import { waitForCheckResult, waitForTaskResult } from "../tasks/wait.js";

type Handler<Request, Answer> = (call: ApiCall, request: Request) => Answer;

export type OperationHandlers = {
  [Name in keyof PublicApi]: Handler<
    z.output<PublicApi[Name]["request"]>,
    Promise<ResponseOf<PublicApi[Name]>> | ResponseOf<PublicApi[Name]>
  >;
};

/** Each group of operations is handed only its own part. */
interface OperationParts {
  admission: AdmissionDeps;
  results: ResultDeps;
  batches: BatchLifecycle;
  cleanup: CleanupDeps;
  gc: GcDeps;
  drain: DrainDeps;
  models: ModelOperationDeps;
  gpuRecorder: GpuHistoryRecorder;
  disk: SpaceReclaimer;
  log: Logger;
}

function adminOnly<Request, Answer>(handler: Handler<Request, Answer>): Handler<Request, Answer> {
  return (call, request) => {
    if (!call.admin) throw new AgentboxError("forbidden", "Only an admin may do this; use an admin's token.");
    return handler(call, request);
  };
}

/** For an operation on the caller's own repositories. */
function usersOnly<Request, Answer>(handler: Handler<Request, Answer>): Handler<Request, Answer> {
  return (call, request) => {
    if (call.user !== USERLESS_ADMIN_NAME) return handler(call, request);
    const sentence =
      "This admin token does not belong to a user, so it cannot start tasks or work on a repository; use a token from `agentbox token create USER`.";
    throw new AgentboxError("forbidden", sentence);
  };
}

/** An admin acts on someone else's conversation as that user, with their uid, roots, models and caps. */
function asTaskOwner(store: Store, call: ApiCall, handle: string | undefined): ApiCall {
  const user = call.admin && handle !== undefined && store.conversations.find(handle)?.user;
  return user ? { ...call, user } : call;
}

const STARTS_WORK = [
  "delegate_task",
  "delegate_batch",
  "integrate_branches",
  "dispatch_start",
  "dispatch_continue",
  "run_checks",
  "onboard_repository",
  "mine_evaluation",
  "run_evaluation",
  "retry_task",
] as const;
const GIVES_SPACE_BACK = ["dispatch_cancel", "cancel_check", "cleanup_delegation", "cleanup_merged", "gc"] as const;

function runFirst(handlers: OperationHandlers, name: keyof PublicApi, first: () => Promise<void>): void {
  const handler = handlers[name] as Handler<unknown, unknown>;
  Object.assign(handlers, { [name]: (call: ApiCall, request: unknown) => first().then(() => handler(call, request)) });
}

/** Says who may call each public operation, and which function carries it out. */
export function createOperationHandlers(parts: OperationParts): OperationHandlers {
  const { admission, results, cleanup, gc, drain, models, gpuRecorder, log } = parts;
  const { store, launcher, lifecycle, layout } = admission;
  const findTaskOrCheck = (call: ApiCall, request: TaskSelector): Invocation =>
    findRequestedInvocation(store, call, request, { orCheck: true });
  const plans = { admission, sources: results, batches: parts.batches, log };
  const review = { branches: cleanup, sources: results, conflicts: new ConflictFinder(launcher) };
  const cleanUpAsUser = usersOnly((call, request: RequestWithBranch<CleanupRequest>) =>
    cleanUpTask(cleanup, call, request),
  );
  const handlers: OperationHandlers = {
    delegate_task: usersOnly(async (call, { task, agent = "claude", wait, ...options }) => {
      const { id } = await startTask(admission, call, { ...options, agent, prompt: task });
      return waitForTaskResult(results, call, id, wait);
    }),
    delegate_batch: usersOnly((call, request) => delegateBatch(plans, call, request)),
    integrate_branches: usersOnly((call, request) => integrateBranches(plans, call, request)),
    run_checks: usersOnly(async (call, request) => {
      const { id } = await startCheck(admission, call, normaliseBranchOrHandle(request));
      return waitForCheckResult(results, call, id, request.wait);
    }),
    onboard_repository: usersOnly((call, request) => onboardRepository(admission, results, call, request)),
    cancel_check: (call, request) => cancelCheck(lifecycle, results, call, findTaskOrCheck(call, request)),
    cleanup_delegation: (call, given) => {
      const request = normaliseBranchOrHandle(given);
      return cleanUpAsUser(asTaskOwner(store, call, parseHandleFromBranch(request.branch) ?? request.branch), request);
    },
    deliver_task: async (call, request) =>
      buildTaskResult(
        results,
        await deliverTask({ ...cleanup, ...results }, call, findRequestedInvocation(store, call, request), request),
      ),
    cleanup_merged: usersOnly((call, request) => cleanUpMergedBranches(cleanup, call, request)),
    drain: adminOnly((call, request) => drainServer(drain, call, request)),
    gc: adminOnly((call, request) => collectGarbage(gc, request, call.signal)),
    list_active: (call) => listActiveTasks(results, call),
    gpu_history: (call, request) => readGpuHistory(gpuRecorder, call, request),
    list_models: async (call, request) => {
      const commonDir = await findGitCommonDir(admission, call, request, call.user);
      return listModels(
        models,
        call,
        commonDir === undefined ? undefined : createModelScoreSummariser(store, call.user, commonDir),
      );
    },
    mine_evaluation: usersOnly((call, request) => mineTasks(admission, results, call, request)),
    run_evaluation: usersOnly((call, request) => runEvaluation(plans, call, request)),
    read_evaluation: (call, { evaluation_id, outcomes }) =>
      buildReport(store, findEvaluation(store, call, evaluation_id), outcomes),
    list_evaluations: (call) => listEvaluations(store, call),
    load_model: adminOnly((call, { model }) => loadModel(models, call, model)),
    unload_model: adminOnly((call, { model }) => unloadModel(models, call, model)),
    probe_model: adminOnly((call, { model }) => probeModel(models, call, model)),
    list_delegations: (call, request) => listDelegations(results, cleanup, call, request),
    dispatch_options: (call) => listAgentOptions(launcher, call),
    dispatch_start: usersOnly(async (call, request) =>
      buildTaskResult(results, await startTask(admission, call, request)),
    ),
    dispatch_wait: (call, request) => {
      const batch = findRequestedBatch(store, call, request);
      if (batch) return waitForBatchResult(plans, call, batch.id, request);
      return waitForTaskResult(results, call, findTaskOrCheck(call, request).id, request.wait);
    },
    dispatch_continue: async (call, request) =>
      buildTaskResult(results, await continueTask(admission, asTaskOwner(store, call, request.handle), request)),
    dispatch_cancel: (call, request) => {
      const batch = findRequestedBatch(store, call, request);
      if (batch) return cancelBatch(plans, call, batch, request);
      return cancelTask(lifecycle, results, call, findTaskOrCheck(call, request));
    },
    dispatch_inspect: (call, request) => {
      const batch = findRequestedBatch(store, call, request);
      if (batch) return inspectBatch(plans, batch.id, request);
      if (request.offset !== undefined)
        throwInvalidRequest("offset is only for a batch; dispatch_output pages a task.");
      return buildTaskOrCheckResult(results, findTaskOrCheck(call, request));
    },
    dispatch_output: (call, request) => readTaskOutput(results, call, request),
    explain_task: (call, request) => {
      const batch = findRequestedBatch(store, call, request);
      if (batch) return explainBatch(results, batch, call.user);
      return explainTask(results, findTaskOrCheck(call, request), call.user);
    },
    retry_task: async (call, request) =>
      buildTaskResult(results, await retryTask(admission, asTaskOwner(store, call, request.handle), request)),
    describe_caller: ({ user, admin }) => ({
      user: user === USERLESS_ADMIN_NAME ? undefined : user,
      admin,
      log_version: cleanup.delegationLog.version(admin ? undefined : user),
    }),
    read_review: (call, request) => readReview(review, call, request),
    read_conversation: (call, request) => readConversation(results, call, request),
    read_diff: (call, request) => readDiff(results, call, request),
    list_plans: (call) => listPlans(store, call),
    read_plan: (call, request) => readPlan(results, findRequestedBatch(store, call, request) as Batch),
    read_steps: (call, request) => readTaskSteps(results, call, request),
    read_patch: (call, request) => readTaskPatch(results, call, request),
    read_log: (call, request) => readDelegationLog(layout.logsDir, call, request),
    get_stats: (call, request) => readDelegationStats(layout.logsDir, call, request),
  };
  for (const name of STARTS_WORK) runFirst(handlers, name, () => parts.disk.reclaim());
  for (const name of GIVES_SPACE_BACK) runFirst(handlers, name, () => parts.disk.reclaimForCommand());
  return handlers;
}

import { activeTasksAndGpuHistoryApi } from "./active-tasks-and-gpu-history-api.js";
import { batchRequestSchema, batchResultSchema, taskOrBatchResultSchema } from "./batch.js";
import { taskAndBranchListSchema } from "./branches.js";
import { dashboardApi } from "./dashboard-api.js";
import { evaluationApi } from "./evaluation-api.js";
import { explainApi } from "./explain-api.js";
import { integrateApi } from "./integrate-api.js";
import { logApi } from "./log-api.js";
import { maintenanceApi } from "./maintenance-api.js";
import { onboardApi } from "./onboard-api.js";
import type { RequestOf, ResponseOf } from "./operation-types.js";
import * as requests from "./requests.js";
import * as results from "./results.js";

/** The socket API. Each name can also be an MCP tool, and each summary that tool's description. */
export const publicApi = {
  delegate_task: {
    summary:
      "Hand a coding task to an agent in a sandbox with no network, and get a git branch back. It starts from the " +
      "repository's last commit and never touches your checkout. If the state is still running when the wait " +
      "ends, call dispatch_wait. Review the diff before you merge. A result with checks is already tested.",
    request: requests.delegateRequestSchema.check(requests.taskOrIssueRequiredRule),
    response: results.resultSchema,
  },
  delegate_batch: {
    summary:
      "Run up to 1,000 tasks in parallel, each as delegate_task would, with these options as defaults. A task with " +
      "needs starts from those tasks' merged work. Gives a row per task. To keep waiting, give dispatch_wait the " +
      "batch_id, or repeat the call: it starts no task twice.",
    request: batchRequestSchema,
    response: batchResultSchema,
  },
  run_checks: {
    summary:
      "Run a test command on a branch or commit in a clean sandbox with no network and no model. If the state is " +
      "still running when the wait ends, call dispatch_wait.",
    request: requests.checkRequestSchema,
    response: results.checkResultSchema,
  },
  cleanup_delegation: {
    summary: "Delete a task's branch and its scratch files. An unmerged branch needs force.",
    request: requests.cleanupRequestSchema,
    response: results.cleanupResultSchema,
  },
  deliver_task: {
    summary: "Put a task's undelivered work on its branch, as after its repository was moved. No model runs.",
    request: requests.deliverRequestSchema,
    response: results.resultSchema,
  },
  retry_task: {
    summary: "Start a task that has ended afresh, with a new handle and its first prompt and options.",
    request: requests.retryRequestSchema,
    response: results.resultSchema,
  },
  list_models: {
    summary: "List the models that an agent can run on, with their slots, queues and budgets.",
    request: requests.modelListRequestSchema,
    response: results.modelListSchema,
  },
  load_model: {
    summary:
      "Load a local model now, so that tasks need not wait for it. It waits for the GPU as a task would, and may take minutes.",
    request: requests.modelNameRequestSchema,
    response: results.modelStatusSchema,
  },
  unload_model: {
    summary: "Unload a local model. Refused while a task uses it or waits for it.",
    request: requests.modelNameRequestSchema,
    response: results.modelStatusSchema,
  },
  probe_model: {
    summary: "Find out whether a model can call a tool, and what its context window is. A local one is loaded first.",
    request: requests.modelNameRequestSchema,
    response: results.modelProbeSchema,
  },
  dispatch_options: {
    summary: "List the agents with their availability, models and efforts.",
    request: requests.emptyRequestSchema,
    response: results.agentOptionsListSchema,
  },
  dispatch_start: {
    summary: "Start a coding task and return its handle at once.",
    request: requests.startRequestSchema,
    response: results.resultSchema,
  },
  dispatch_wait: {
    summary: "Wait for the result of a task, check or batch. If condition_met is false, call again.",
    request: requests.waitRequestSchema,
    response: taskOrBatchResultSchema,
  },
  dispatch_continue: {
    summary: "Send a follow-up to a task. Its agent resumes on the branch's tip.",
    request: requests.continueRequestSchema,
    response: results.resultSchema,
  },
  dispatch_cancel: {
    summary: "Stop a task, check or batch. Work so far still arrives on its branch.",
    request: requests.cancelRequestSchema,
    response: taskOrBatchResultSchema,
  },
  dispatch_inspect: {
    summary: "Get the state and result of a task, check or batch without waiting.",
    request: requests.inspectRequestSchema,
    response: taskOrBatchResultSchema,
  },
  dispatch_output: {
    summary: "Read a page of a task's output, in any state. It is untrusted.",
    request: requests.outputRequestSchema,
    response: results.outputPageSchema,
  },
  list_delegations: {
    summary: "List your tasks and running checks, newest first, to find a handle again.",
    request: requests.listRequestSchema,
    response: taskAndBranchListSchema,
  },
  ...activeTasksAndGpuHistoryApi,
  ...maintenanceApi,
  ...logApi,
  ...explainApi,
  ...onboardApi,
  ...integrateApi,
  ...evaluationApi,
  ...dashboardApi,
} as const;
export type PublicApi = typeof publicApi;
export type OperationName = keyof PublicApi;
export type Request<Name extends OperationName> = RequestOf<PublicApi[Name]>;
export type Response<Name extends OperationName> = ResponseOf<PublicApi[Name]>;

import type { z } from "zod";
import type { PublicApi } from "../../contract/public/api.js";
import type { ResponseOf } from "../../contract/public/operation.js";
import type { StartRequest } from "../../contract/public/requests.js";
import { readDelegationLog, readDelegationStats } from "../log/read-log.js";
import { drainServer } from "../maintenance/drain.js";
import { collectGarbage } from "../maintenance/gc.js";
import { listModels, loadModel, probeModel, unloadModel } from "../model-servers/model-operations.js";
import { buildCheckResult } from "../results/check-result.js";
import { explainTask } from "../results/explanation.js";
import { buildTaskResult } from "../results/task-result.js";
import { readGpuHistory } from "../scheduler/gpu-history.js";
import type { Invocation } from "../store/records.js";
import { listActiveTasks } from "../tasks/active.js";
import { startCheck, startTask } from "../tasks/admission.js";
import { listAgentOptions } from "../tasks/agent-options.js";
import { delegateBatch } from "../tasks/batch.js";
import type { Call } from "../tasks/call.js";
import { cancelCheck, cancelTask } from "../tasks/cancel.js";
import { cleanUpMergedBranches, cleanUpTask } from "../tasks/cleanup.js";
import { continueTask } from "../tasks/continue-task.js";
import { findRequestedInvocation } from "../tasks/find-invocation.js";
import { startIdempotently } from "../tasks/idempotency.js";
import { listDelegations } from "../tasks/list-tasks.js";
import { onboardRepository } from "../tasks/onboard-repository.js";
import { readTaskOutput } from "../tasks/read-output.js";
import { readTaskPatch } from "../tasks/read-patch.js";
import { readTaskSteps } from "../tasks/read-steps.js";
import { parseHandleFromBranch } from "../tasks/task-handles.js";
import { waitForTaskEnd, waitForTaskResult } from "../tasks/wait.js";
import { adminOnly, asTaskOwner, usersOnly } from "./permissions.js";

type Routes = {
  [Name in keyof PublicApi]: (
    call: Call,
    request: z.output<PublicApi[Name]["request"]>,
  ) => Promise<ResponseOf<PublicApi[Name]>> | ResponseOf<PublicApi[Name]>;
};

function start(call: Call, request: StartRequest): Promise<Invocation> {
  return startIdempotently(call, request, (idempotency) => startTask(call, request, idempotency));
}

export const ROUTES: Routes = {
  delegate_task: usersOnly(async (call, { task, agent = "claude", wait, ...options }) =>
    waitForTaskResult(call, (await start(call, { ...options, agent, prompt: task })).id, wait),
  ),
  delegate_batch: usersOnly(delegateBatch),
  run_checks: usersOnly(async (call, request) =>
    buildCheckResult(call, await waitForTaskEnd(call, (await startCheck(call, request)).id)),
  ),
  onboard_repository: usersOnly(onboardRepository),
  cancel_check: (call, request) => cancelCheck(call, findRequestedInvocation(call, request, { orCheck: true })),
  cleanup_delegation: (call, request) =>
    usersOnly(cleanUpTask)(asTaskOwner(call, parseHandleFromBranch(request.branch ?? "") ?? request.branch), request),
  cleanup_merged: usersOnly(cleanUpMergedBranches),
  drain: adminOnly(drainServer),
  gc: adminOnly((call, request) => collectGarbage(call, request, call.signal)),
  list_active: listActiveTasks,
  gpu_history: readGpuHistory,
  list_models: listModels,
  load_model: adminOnly(loadModel),
  unload_model: adminOnly(unloadModel),
  probe_model: adminOnly(probeModel),
  list_delegations: listDelegations,
  dispatch_options: listAgentOptions,
  dispatch_start: usersOnly(async (call, request) => buildTaskResult(call, await start(call, request))),
  dispatch_wait: (call, request) => waitForTaskResult(call, findRequestedInvocation(call, request).id, request.wait),
  dispatch_continue: async (given, request) => {
    const call = asTaskOwner(given, request.handle);
    return buildTaskResult(
      call,
      await startIdempotently(call, request, (idempotency) => continueTask(call, request, idempotency)),
    );
  },
  dispatch_cancel: (call, request) => cancelTask(call, findRequestedInvocation(call, request)),
  dispatch_inspect: (call, request) => buildTaskResult(call, findRequestedInvocation(call, request)),
  dispatch_output: readTaskOutput,
  explain_task: (call, request) => explainTask(call, findRequestedInvocation(call, request, { orCheck: true })),
  read_steps: readTaskSteps,
  read_patch: readTaskPatch,
  read_log: readDelegationLog,
  get_stats: readDelegationStats,
};

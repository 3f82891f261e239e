import type { z } from "zod";
import type { PublicApi } from "../../contract/public/api.js";
import type { ResponseOf } from "../../contract/public/operation.js";
import type { StartRequest } from "../../contract/public/requests.js";
import { handleOfBranch } from "../lifecycle/handles.js";
import { drain } from "../maintenance/drain.js";
import { collectGarbage } from "../maintenance/gc.js";
import { checkResultOf } from "../results/check-result.js";
import { explain } from "../results/explanation.js";
import { resultOf } from "../results/result.js";
import type { Invocation } from "../store/records.js";
import { listActive } from "./active.js";
import { delegateBatch } from "./batch.js";
import type { Call } from "./call.js";
import { cancel, cancelCheck } from "./cancel.js";
import { cleanUp, cleanUpMerged } from "./cleanup.js";
import { continueTask } from "./continue.js";
import { gpuHistory } from "./gpu-history.js";
import { once } from "./idempotency.js";
import { listDelegations } from "./list.js";
import { getStats, readLog } from "./log.js";
import { listModels, loadModel, probeModel, unloadModel } from "./models.js";
import { onboard } from "./onboard.js";
import { listOptions } from "./options.js";
import { readOutput } from "./output.js";
import { readPatch } from "./patch.js";
import { adminOnly, inOwnRepository, onBehalf } from "./rights.js";
import { selectInvocation } from "./select.js";
import { startCheck, startTask } from "./start.js";
import { readSteps } from "./steps.js";
import { waitForEnd, waitForResult } from "./wait.js";

type Routes = {
  [Name in keyof PublicApi]: (
    call: Call,
    request: z.output<PublicApi[Name]["request"]>,
  ) => Promise<ResponseOf<PublicApi[Name]>> | ResponseOf<PublicApi[Name]>;
};

function start(call: Call, request: StartRequest): Promise<Invocation> {
  return once(call, request, (idempotency) => startTask(call, request, idempotency));
}

export const ROUTES: Routes = {
  delegate_task: inOwnRepository(async (call, { task, agent = "claude", wait, ...options }) =>
    waitForResult(call, (await start(call, { ...options, agent, prompt: task })).id, wait),
  ),
  delegate_batch: inOwnRepository(delegateBatch),
  run_checks: inOwnRepository(async (call, request) =>
    checkResultOf(call, await waitForEnd(call, (await startCheck(call, request)).id)),
  ),
  onboard_repository: inOwnRepository(onboard),
  cancel_check: (call, request) => cancelCheck(call, selectInvocation(call, request, { orCheck: true })),
  cleanup_delegation: (call, request) =>
    inOwnRepository(cleanUp)(onBehalf(call, handleOfBranch(request.branch ?? "") ?? request.branch), request),
  cleanup_merged: inOwnRepository(cleanUpMerged),
  drain: adminOnly(drain),
  gc: adminOnly((call, request) => collectGarbage(call, request, call.signal)),
  list_active: listActive,
  gpu_history: gpuHistory,
  list_models: listModels,
  load_model: adminOnly(loadModel),
  unload_model: adminOnly(unloadModel),
  probe_model: adminOnly(probeModel),
  list_delegations: listDelegations,
  dispatch_options: listOptions,
  dispatch_start: inOwnRepository(async (call, request) => resultOf(call, await start(call, request))),
  dispatch_wait: (call, request) => waitForResult(call, selectInvocation(call, request).id, request.wait),
  dispatch_continue: async (given, request) => {
    const call = onBehalf(given, request.handle);
    return resultOf(call, await once(call, request, (idempotency) => continueTask(call, request, idempotency)));
  },
  dispatch_cancel: (call, request) => cancel(call, selectInvocation(call, request)),
  dispatch_inspect: (call, request) => resultOf(call, selectInvocation(call, request)),
  dispatch_output: readOutput,
  explain_task: (call, request) => explain(call, selectInvocation(call, request, { orCheck: true })),
  read_steps: readSteps,
  read_patch: readPatch,
  read_log: readLog,
  get_stats: getStats,
};

import { isBatchId } from "../../contract/batch-id.js";
import { AgentboxError } from "../../contract/errors.js";
import type { BatchRequest, BatchResult, TaskOrBatchResult } from "../../contract/public/batch.js";
import type { IntegrateRequest } from "../../contract/public/integrate-api.js";
import type { BatchPageRequest, TaskOrBatchSelector, WaitRequest } from "../../contract/public/requests.js";
import { jsonLength } from "../../util/json.js";
import type { ApiCall, Caller } from "../access/caller.js";
import { truncateBatchResult } from "../results/truncate-batch.js";
import type { Batch } from "../store/records.js";
import type { Store } from "../store/store.js";
import { MAX_CANCEL_WAIT_MS } from "../tasks/cancel.js";
import { throwInvalidRequest } from "../tasks/invalid-request.js";
import type { BatchLifecycle } from "./batch-lifecycle.js";
import { type BatchResultDeps, buildBatchResult, markTaskEndsAsSeen } from "./batch-result.js";
import { batchToTaskResult, listMemberInvocations } from "./batch-summary.js";
import { dryRunBatch } from "./dry-run.js";
import { planBatch } from "./plan-batch.js";
import { waitForBatch } from "./wait-for-batch.js";

export interface BatchDeps extends BatchResultDeps {
  batches: BatchLifecycle;
}

export async function delegateBatch(deps: BatchDeps, call: ApiCall, request: BatchRequest): Promise<BatchResult> {
  const { store, config } = deps.sources;
  const plan = await planBatch(deps.admission, call, request);
  const { until, untruncated } = request;
  const maxChars = config.limits.result_chars;
  if (request.dry_run) {
    const whole = dryRunBatch(store, call, plan, request);
    return untruncated ? whole : truncateBatchResult(whole, maxChars);
  }
  const startedNow = await deps.batches.start(call, plan, request);
  await waitForBatch(deps.sources, call, plan.id, request);
  const members = listMemberInvocations(store, plan.id);
  const view = { startedNow, until, maxChars, untruncated };
  const result = await buildBatchResult(deps, store.batches.get(plan.id), members, view);
  call.signal.throwIfAborted();
  const shown = new Set(result.tasks.map(({ handle }) => handle));
  markTaskEndsAsSeen(
    deps,
    members.filter(({ handle }) => shown.has(handle)),
  );
  return result;
}

export async function integrateBranches(
  deps: BatchDeps,
  call: ApiCall,
  request: IntegrateRequest,
): Promise<BatchResult> {
  const { store, config } = deps.sources;
  const id = await deps.batches.startIntegration(call, request);
  await waitForBatch(deps.sources, call, id, request);
  return buildBatchResult(deps, store.batches.get(id), [], {
    maxChars: config.limits.result_chars,
    untruncated: request.untruncated,
  });
}

/**
 * The batch that a request names, if it names one. Its id also serves as a handle or an invocation_id, as its result
 * gives it. Except for an admin, another user's is reported as not found.
 */
export function findRequestedBatch(
  store: Store,
  { user, admin }: Caller,
  request: TaskOrBatchSelector,
): Batch | undefined {
  const [name = "", ...others] = [request.batch_id, request.handle, request.invocation_id].filter(
    (each) => each !== undefined,
  );
  if (request.batch_id === undefined && !isBatchId(name)) return undefined;
  if (others.length > 0) throwInvalidRequest("Give exactly one of handle, invocation_id and batch_id.");
  const batch = store.batches.find(name.toLowerCase());
  if (batch && (admin || batch.user === user)) return batch;
  const sentence = `No batch has the batch_id ${JSON.stringify(name)}; its result has the id, and so does \`agentbox log --type batch\`.`;
  throw new AgentboxError("not_found", sentence);
}

export async function inspectBatch(
  deps: BatchDeps,
  id: string,
  { untruncated, offset }: BatchPageRequest,
): Promise<TaskOrBatchResult> {
  const { store, config } = deps.sources;
  const batch = store.batches.get(id);
  const summary = { ...batchToTaskResult(deps.sources, batch), condition_met: batch.state !== "running" };
  const maxChars = config.limits.result_chars - jsonLength({ ...summary, batch: {} });
  return {
    ...summary,
    batch: await buildBatchResult(deps, batch, listMemberInvocations(store, id), { maxChars, untruncated, offset }),
  };
}

export async function waitForBatchResult(
  deps: BatchDeps,
  call: ApiCall,
  id: string,
  { wait, untruncated }: Pick<WaitRequest, "wait" | "untruncated">,
): Promise<TaskOrBatchResult> {
  await waitForBatch(deps.sources, call, id, { wait });
  return inspectBatch(deps, id, { untruncated });
}

/** Cancels every task and the integration, and answers once they have ended, or as `running` if that takes long. */
export function cancelBatch(
  deps: BatchDeps,
  call: ApiCall,
  { id, state }: Batch,
  { untruncated }: BatchPageRequest,
): Promise<TaskOrBatchResult> {
  if (state === "completed" || state === "failed")
    throw new AgentboxError("wrong_state", `${id} has already ${state}, so there is nothing to cancel.`);
  if (state === "running") deps.batches.cancel(id);
  return waitForBatchResult(deps, call, id, { wait: `${MAX_CANCEL_WAIT_MS / 1000}s`, untruncated });
}

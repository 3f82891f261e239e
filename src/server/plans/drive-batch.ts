import { toAgentboxError } from "../../contract/errors.js";
import { isFullyIntegratedAndPublished } from "../../contract/public/integration.js";
import type { Warning } from "../../contract/public/results.js";
import type { DelegationLogWriter } from "../log/delegation-log-writer.js";
import type { Batch, BatchMember } from "../store/records.js";
import type { Store } from "../store/store.js";
import { admitBatch, handlesOf, hashBatchTaskStates } from "./admit-batch.js";
import {
  type BatchContext,
  batchLockKey,
  type EndedBatchTask,
  type Integrator,
  isTemporaryError,
} from "./batch-context.js";
import { batchLogLine } from "./batch-summary.js";
import { listNeedsInMergeOrder } from "./merge-needs.js";
import type { WaitUntilTaskSettled } from "./start-after-needs.js";
import { sortAfterParents } from "./task-graph.js";
import { isPending, readTaskStatus, waitUntilEnded } from "./task-status.js";

export interface DriverDeps {
  settle: WaitUntilTaskSettled;
  integrate: Integrator;
  delegationLog: DelegationLogWriter;
}

type Outcome = Pick<Batch, "integration" | "warnings">;

function listEndedMembers(store: Store, members: BatchMember[]): EndedBatchTask[] {
  const byHandle = new Map<string, EndedBatchTask>();
  for (const { handle, label, needs = [] } of members) {
    if (handle)
      byHandle.set(handle, { handle, label, needs: handlesOf(needs.map((at) => members[at] as BatchMember)) });
  }
  const { order } = sortAfterParents(byHandle.keys(), (handle) => listNeedsInMergeOrder(store, handle));
  return order.flatMap((handle) => byHandle.get(handle) ?? []);
}

/** An error that will not pass ends the batch, whose tasks keep their branches. */
async function tryToIntegrate(batch: BatchContext, integrate: Integrator, members: BatchMember[]): Promise<Outcome> {
  try {
    return { integration: await integrate(batch, listEndedMembers(batch.admission.store, members)) };
  } catch (error) {
    batch.shutdown.throwIfAborted();
    if (batch.interrupt.aborted) return {};
    if (isTemporaryError(error)) throw error;
    batch.log.warn({ err: error }, "a batch was not integrated");
    const message = `The tasks keep their own branches, since they could not be integrated. ${toAgentboxError(error).message}`;
    return { warnings: [{ code: "integration_failed", message }] };
  }
}

function notStartedWarnings(members: BatchMember[]): Warning[] {
  const count = members.length - handlesOf(members).length;
  const message = `${count} of the tasks could not be started; run the batch again to start them, or to see why.`;
  return count > 0 ? [{ code: "tasks_not_started", message }] : [];
}

/** Stores the final state and the log line in one transaction, so that there is exactly one of each. */
function finish(batch: BatchContext, { delegationLog }: DriverDeps, outcome: Outcome, endedOn: string): void {
  const { id, sources } = batch;
  const { store } = sources;
  const members = store.batchMembers.get(id);
  const { integration } = outcome;
  const warnings = [...notStartedWarnings(members), ...(outcome.warnings ?? [])];
  const passed =
    warnings.length === 0 &&
    handlesOf(members).every((handle) => readTaskStatus(store, handle) === "passed") &&
    (!integration || isFullyIntegratedAndPublished(integration));
  store.transaction(() => {
    const state = store.batches.get(id).cancelRequestedAt ? "cancelled" : passed ? "completed" : "failed";
    const ended = store.batches.update(id, { state, integration, warnings, endedOn, completedAt: Date.now() });
    delegationLog.queue("batch", ended.user, batchLogLine(sources, ended));
  });
  delegationLog.flush();
  batch.log.info("a batch ended");
  sources.events.ended(id);
}

/**
 * Takes a batch from its stored state to its end. If a call or a follow-up changed it meanwhile, it is left running,
 * and this is to be called again.
 */
export async function driveBatch(batch: BatchContext, deps: DriverDeps): Promise<void> {
  const { id, admission, sources, shutdown } = batch;
  const { store, locks } = admission;
  const { pass, members } = await locks.run(batchLockKey(id), async () => {
    await admitBatch(admission, { ...batch.call, batch: id }, { willRetry: isTemporaryError }).catch((error) => {
      if (store.batchAdmissions.find(id)) throw error;
      batch.log.warn(`a batch's admission was cut short: ${toAgentboxError(error).message}`);
    });
    return { pass: store.batches.get(id).pass, members: store.batchMembers.get(id) };
  });
  const handles = handlesOf(members);
  const isBusy = (): boolean => handles.some((handle) => isPending(readTaskStatus(store, handle)));
  const isSamePass = (): boolean => store.batches.get(id).pass === pass;
  await Promise.all(handles.map((handle) => deps.settle(handle, shutdown)));
  if (isBusy() || !isSamePass()) return;

  const endedOn = hashBatchTaskStates(store, handles);
  const { integrate, cancelRequestedAt } = store.batches.get(id);
  const integrates = integrate && !cancelRequestedAt && handles.length === members.length;
  const outcome = integrates ? await tryToIntegrate(batch, deps.integrate, members) : {};
  const leftRunning = store.invocationsOfBatch(id).filter(({ state }) => state === "running");
  await Promise.all(leftRunning.map(({ handle }) => waitUntilEnded(sources, handle, shutdown)));

  await locks.run(batchLockKey(id), () => {
    const isUnchanged = isSamePass() && store.batches.get(id).integrate === integrate && !isBusy();
    if (isUnchanged && hashBatchTaskStates(store, handles) === endedOn) finish(batch, deps, outcome, endedOn);
  });
}

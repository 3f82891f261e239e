import { setMaxListeners } from "node:events";
import type { Logger } from "pino";
import type { BatchRequest, BatchResult } from "../../contract/public/batch.js";
import type { Progress } from "../../contract/public/results.js";
import type { CallContext } from "../../rpc/server.js";
import { parseDurationMs } from "../../util/units.js";
import type { ApiCall } from "../access/caller.js";
import type { ResultSources } from "../results/task-summary.js";
import type { Invocation } from "../store/records.js";
import type { AdmissionDeps } from "./admission.js";
import { buildBatchResult } from "./batch-result.js";
import { startBatch } from "./batch-start.js";
import { waitForTaskEnd } from "./wait.js";

/** Unless a task changes phase, the batch reports progress no more often than this. */
const MIN_PROGRESS_INTERVAL_MS = 2000;

const isRunning = ({ state }: Invocation): boolean => state === "running";

/** `any` waits for a task whose end the caller has not seen yet, so that each call returns the next one. */
function isConditionMet(invocations: Invocation[], until: BatchRequest["until"]): boolean {
  if (!invocations.some(isRunning)) return true;
  return until === "any" && invocations.some((each) => !isRunning(each) && !each.shownInBatch);
}

async function waitForBatch(
  sources: ResultSources,
  call: CallContext,
  all: Invocation[],
  until: BatchRequest["until"],
  ms?: number,
): Promise<void> {
  const running = all.filter(isRunning);
  let ended = all.length - running.length;
  const phases = new Map<string, string>();
  let sentAt = 0;
  const progress = (report: Progress): void => {
    if (phases.get(report.handle) === report.phase && Date.now() - sentAt < MIN_PROGRESS_INTERVAL_MS) return;
    phases.set(report.handle, report.phase);
    sentAt = Date.now();
    call.progress({ ...report, message: `[${ended}/${all.length} ended] ${report.message}` });
  };
  const stopped = new AbortController();
  const signal = AbortSignal.any([call.signal, stopped.signal]);
  setMaxListeners(0, signal);
  const ends = running.map(async ({ id, handle }) => {
    const { state, failure } = await waitForTaskEnd(sources, { signal, progress }, id, ms);
    if (state === "running") return;
    ended++;
    progress({ handle, invocation_id: id, phase: "done", message: `Ended: ${failure?.kind ?? state}.` });
  });
  await (until === "any" ? Promise.race(ends) : Promise.all(ends)).finally(() => stopped.abort());
}

/** A batch has no record of its own: its tasks are ordinary ones, found again by their keys. */
export async function delegateBatch(
  deps: AdmissionDeps,
  sources: ResultSources,
  log: Logger,
  call: ApiCall,
  request: BatchRequest,
): Promise<BatchResult> {
  const { store, launcher } = deps;
  const members = await startBatch(deps, call, request);
  const current = (): Invocation[] => members.map(({ invocation }) => store.invocations.get(invocation.id));
  if (!isConditionMet(current(), request.until)) {
    const ms = request.wait === undefined ? undefined : (parseDurationMs(request.wait) ?? 0);
    await waitForBatch(sources, call, current(), request.until, ms && Math.max(0, call.calledAt + ms - Date.now()));
  }
  const invocations = current();
  const now = members.map((member, index) => ({ ...member, invocation: invocations[index] as Invocation }));
  const result = await buildBatchResult(
    { sources, launcher, log },
    call.user,
    now,
    isConditionMet(invocations, request.until),
  );
  call.signal.throwIfAborted();
  const shown = invocations.filter((each) => !isRunning(each) && !each.shownInBatch);
  try {
    store.transaction(() => {
      for (const { id } of shown) store.invocations.update(id, { shownInBatch: true });
    });
  } catch (error) {
    // On a full disk the result is still returned. These tasks are then reported as newly ended again.
    log.warn({ err: error }, "a batch's answer was not recorded");
  }
  return result;
}

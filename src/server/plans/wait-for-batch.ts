import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { BatchRequest } from "../../contract/public/batch.js";
import { MAX_TIMER_MS, parseDurationMs } from "../../util/units.js";
import type { ApiCall } from "../access/caller.js";
import type { ResultDeps } from "../results/result-without-untrusted.js";
import type { Batch, Invocation } from "../store/records.js";
import { HEARTBEAT_MS, waitForTaskEnd } from "../tasks/wait.js";
import { BatchProgress } from "./batch-progress.js";
import { listMemberInvocations } from "./batch-summary.js";
import { isPending, readTaskStatus } from "./task-status.js";

/** Even a call that does not wait gives a batch with nothing left to do this long to record its end. */
const ENDING_MS = 1000;

export type WaitOptions = Pick<BatchRequest, "wait" | "until">;

const isRunning = ({ state }: Invocation): boolean => state === "running";
export const isNewlyEnded = (invocation: Invocation): boolean => !isRunning(invocation) && !invocation.shownInBatch;

/** `any` waits for a task whose end the caller has not seen yet, so that each call returns the next one. */
export function isBatchWaitOver(batch: Batch, members: Invocation[], until: WaitOptions["until"]): boolean {
  return batch.state !== "running" || (until === "any" && members.some(isNewlyEnded));
}

async function waitForEvents(
  sources: ResultDeps,
  call: ApiCall,
  id: string,
  members: Invocation[],
  { ms, until }: { ms: number; until: WaitOptions["until"] },
): Promise<void> {
  const progress = new BatchProgress(id, members, (report) => call.progress(report));
  const stopped = new AbortController();
  const signal = AbortSignal.any([call.signal, stopped.signal]);
  setMaxListeners(0, signal);
  // Once the tasks have ended, the batch speaks for itself, since some callers give up on a silent call.
  const reportBatch = (): void => {
    const message = sources.events.waitReason(id) ?? "Bringing the tasks' work together.";
    if (progress.allEnded) progress.report({ handle: id, invocation_id: id, phase: "check", message });
  };
  const heartbeat = setInterval(reportBatch, HEARTBEAT_MS);
  const unsubscribe = sources.events.onChange(id, reportBatch);
  const { integrate } = sources.store.batches.get(id);
  if (integrate) reportBatch();
  const ends = members.filter(isRunning).map(async (member) => {
    progress.reportEnd(await waitForTaskEnd(sources, { signal, progress: progress.report }, member.id));
    if (integrate) reportBatch();
  });
  const endOfBatch = sources.events.nextEnd(id, signal);
  await Promise.race([
    endOfBatch,
    until === "any" ? Promise.race(ends) : Promise.all([...ends, endOfBatch]),
    ...(ms <= MAX_TIMER_MS ? [sleep(ms, undefined, { signal })] : []),
  ]).finally(() => {
    clearInterval(heartbeat);
    unsubscribe();
    progress.stop();
    stopped.abort();
  });
}

/** Resolves once the condition is met or the wait has passed, reporting progress meanwhile. */
export async function waitForBatch(
  sources: ResultDeps,
  call: ApiCall,
  id: string,
  options: WaitOptions,
): Promise<void> {
  const { store, events } = sources;
  const { wait, until } = options;
  const members = listMemberInvocations(store, id);
  const ms = call.calledAt + (parseDurationMs(wait ?? "") ?? Number.POSITIVE_INFINITY) - Date.now();
  if (ms > 0 && !isBatchWaitOver(store.batches.get(id), members, until))
    await waitForEvents(sources, call, id, members, { ms, until });
  const { state, integrate } = store.batches.get(id);
  if (state !== "running" || integrate || members.some(({ handle }) => isPending(readTaskStatus(store, handle))))
    return;
  await events.nextEnd(id, AbortSignal.timeout(ENDING_MS)).catch(() => {});
}

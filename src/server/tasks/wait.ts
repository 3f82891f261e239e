import type { CheckResult, Result } from "../../contract/public/results.js";
import type { CallContext } from "../../rpc/server.js";
import { MAX_TIMER_MS, parseDurationMs } from "../../util/units.js";
import { buildCheckResult } from "../results/build-result.js";
import { buildTaskOrCheckResult } from "../results/check-as-task-result.js";
import { describeProgress } from "../results/progress.js";
import type { ResultDeps } from "../results/result-without-untrusted.js";
import type { Invocation } from "../store/records.js";

/** Progress is repeated this often, because some callers give up on a silent call. */
export const HEARTBEAT_MS = 10_000;

/** Resolves with the invocation once it has ended or `waitMs` has passed, reporting progress meanwhile. */
export function waitForTaskEnd(
  { store, events }: ResultDeps,
  call: CallContext,
  id: string,
  waitMs = Number.POSITIVE_INFINITY,
): Promise<Invocation> {
  const { signal } = call;
  const current = store.invocations.get(id);
  if (current.state !== "running" || waitMs === 0) return Promise.resolve(current);
  signal.throwIfAborted();

  let lastSent = "";
  let removeListeners = (): void => {};
  return new Promise<Invocation>((resolve, reject) => {
    const check = (occasion: "change" | "heartbeat" | "expiry"): void => {
      try {
        const invocation = store.invocations.get(id);
        if (invocation.state !== "running" || occasion === "expiry") return void resolve(invocation);
        const progress = describeProgress(store, events, invocation);
        const text = `${progress.message}\n${progress.untrusted_setup_output}`;
        if (occasion === "heartbeat" || text !== lastSent) call.progress(progress);
        lastSent = text;
      } catch (error) {
        reject(error);
      }
    };
    const heartbeat = setInterval(check, HEARTBEAT_MS, "heartbeat");
    const expiry = waitMs <= MAX_TIMER_MS ? setTimeout(check, waitMs, "expiry") : undefined;
    const unsubscribe = events.onChange(id, () => check("change"));
    const abort = (): void => reject(signal.reason);
    removeListeners = (): void => {
      signal.removeEventListener("abort", abort);
      unsubscribe();
      clearInterval(heartbeat);
      clearTimeout(expiry);
    };
    signal.addEventListener("abort", abort);
    check("change");
  }).finally(() => removeListeners());
}

/** Serves both conditions of a wait, since a task ends only once its containers are confirmed gone. */
export async function waitForTaskResult(
  sources: ResultDeps,
  call: CallContext,
  id: string,
  wait: string | undefined,
): Promise<Result> {
  const invocation = await waitForTaskEnd(sources, call, id, wait === undefined ? undefined : parseDurationMs(wait));
  return buildTaskOrCheckResult(sources, invocation, { condition_met: invocation.state !== "running" });
}

export async function waitForCheckResult(
  sources: ResultDeps,
  call: CallContext,
  id: string,
  wait: string | undefined,
): Promise<CheckResult> {
  const invocation = await waitForTaskEnd(sources, call, id, wait === undefined ? undefined : parseDurationMs(wait));
  return { ...buildCheckResult(sources, invocation), condition_met: invocation.state !== "running" };
}

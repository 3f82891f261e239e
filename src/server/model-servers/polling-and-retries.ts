import { AgentboxError, isDaemonOrEngineUnavailable } from "../../contract/errors.js";
import type { ServiceContext } from "../../service/start-service.js";
import { errorMessage } from "../../util/errors.js";
import { backoffMs, retry } from "../../util/retry.js";
import type { GatewayClient, LauncherClient } from "../rpc-clients.js";
import { type Clock, sleepOnClock } from "../scheduler/clock.js";
import type { Scheduler } from "../scheduler/scheduler.js";

export interface ModelServerDeps extends Pick<ServiceContext, "config" | "log"> {
  launcher: LauncherClient;
  gateway: GatewayClient;
  scheduler: Scheduler;
  clock: Clock;
  /** The memory that the host can still give out. */
  freeMemoryBytes(): number;
}

export type ProgressListener = (reason: string) => void;

/** A model that did not load, or died. */
export class ModelServerError extends AgentboxError {
  /** The end of its log. Untrusted. */
  readonly detail: string | undefined;

  constructor(message: string, detail?: string) {
    super("backend_unavailable", message);
    this.detail = detail;
  }
}

export const MODEL_POLL_MS = 500;
const STATUS_TIMEOUT_MS = 15_000;

/** The timeout of a status call that is repeated soon anyway. */
export function statusCallTimeoutSignal(): AbortSignal {
  return AbortSignal.timeout(STATUS_TIMEOUT_MS);
}

/** Repeats a step until it works, or fails in a way that `retryOn` does not accept. */
export function retryModelServerCall<T>(
  clock: Clock,
  signal: AbortSignal,
  step: () => Promise<T>,
  retryOn: (error: unknown) => boolean = isDaemonOrEngineUnavailable,
): Promise<T> {
  return retry(step, {
    signal,
    delayMs: (error, failures) => (retryOn(error) ? backoffMs(failures, 50, 2000) : undefined),
    wait: (delayMs) => sleepOnClock(clock, delayMs, signal),
  });
}

/** For a step that must succeed before a GPU can be used again. `what` follows "could not" in the log. */
export function retryForever<T>(
  { clock, log }: ModelServerDeps,
  signal: AbortSignal,
  what: string,
  step: () => Promise<T>,
): Promise<T> {
  let lastCause = "";
  return retryModelServerCall(clock, signal, step, (error) => {
    const cause = errorMessage(error);
    if (cause !== lastCause && !isDaemonOrEngineUnavailable(error)) log.warn(`could not ${what} yet: ${cause}`);
    lastCause = cause;
    return true;
  });
}

/** Reports what `read` returns until the work ends. */
export async function pollProgressDuring<T>(
  clock: Clock,
  work: Promise<T>,
  read: () => Promise<string | undefined>,
  onProgress: ProgressListener,
): Promise<T> {
  const stopped = new AbortController();
  const follow = async (): Promise<void> => {
    for (;;) {
      await sleepOnClock(clock, MODEL_POLL_MS, stopped.signal);
      const progress = await read().catch(() => undefined);
      if (progress && !stopped.signal.aborted) onProgress(progress);
    }
  };
  follow().catch(() => {});
  return work.finally(() => stopped.abort());
}

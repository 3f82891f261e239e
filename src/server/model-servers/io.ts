import { AgentboxError } from "../../contract/errors.js";
import type { ServerContext } from "../context.js";
import { isAway } from "../lifecycle/drive.js";
import { type Clock, pause } from "../scheduler/clock.js";

/** All that the care of local models touches. */
export interface BackendIo extends Pick<ServerContext, "config" | "log" | "launcher" | "gateway" | "scheduler"> {
  clock: Clock;
}

export type Tell = (reason: string) => void;

/** A model that did not load, or died. */
export class BackendFailure extends AgentboxError {
  /** The end of its log. Untrusted. */
  readonly detail: string | undefined;

  constructor(message: string, detail?: string) {
    super("backend_unavailable", message);
    this.detail = detail;
  }
}

export const POLL_MS = 500;
const LOOK_TIMEOUT_MS = 15_000;

/** For a call that only looks, and is made again soon. */
export function briefly(): AbortSignal {
  return AbortSignal.timeout(LOOK_TIMEOUT_MS);
}

/** Repeats a step until it works, or fails in a way that `retryOn` does not accept. */
export async function retry<T>(
  { clock }: BackendIo,
  signal: AbortSignal,
  step: () => Promise<T>,
  retryOn: (error: unknown) => boolean = isAway,
): Promise<T> {
  for (let delayMs = 50; ; delayMs = Math.min(2 * delayMs, 4 * POLL_MS)) {
    try {
      return await step();
    } catch (error) {
      if (signal.aborted || !retryOn(error)) throw error;
    }
    await pause(clock, delayMs, signal);
  }
}

/** Passes on what `read` says for as long as the work lasts. */
export async function withProgress<T>(
  { clock }: BackendIo,
  work: Promise<T>,
  read: () => Promise<string | undefined>,
  tell: Tell,
): Promise<T> {
  const over = new AbortController();
  const follow = async (): Promise<void> => {
    for (;;) {
      await pause(clock, POLL_MS, over.signal);
      const progress = await read().catch(() => undefined);
      if (progress && !over.signal.aborted) tell(progress);
    }
  };
  follow().catch(() => {});
  return work.finally(() => over.abort());
}

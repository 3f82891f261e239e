import { setTimeout as sleep } from "node:timers/promises";

interface RetryOptions {
  /** The wait before the next try, or undefined to throw the error. `failures` counts from 1. */
  delayMs(error: unknown, failures: number): number | undefined | Promise<number | undefined>;
  /** Ends the tries. A step that is under way still gives its result, since it may have had an effect. */
  signal?: AbortSignal | undefined;
  /** Replaces the system's timer. */
  wait?(delayMs: number): Promise<unknown>;
}

/** Repeats a step until it works, or until `delayMs` gives up on its error. */
export async function retry<T>(step: () => Promise<T>, { delayMs, signal, wait }: RetryOptions): Promise<T> {
  for (let failures = 1; ; failures++) {
    signal?.throwIfAborted();
    try {
      return await step();
    } catch (error) {
      const delay = signal?.aborted ? undefined : await delayMs(error, failures);
      if (delay === undefined) throw error;
      await (wait ? wait(delay) : sleep(delay, undefined, { signal }));
    }
  }
}

/** A wait that doubles with each failure. */
export function backoffMs(failures: number, firstMs: number, longestMs: number): number {
  return Math.min(firstMs * 2 ** (failures - 1), longestMs);
}

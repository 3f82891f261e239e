import { MAX_TIMER_MS } from "../../util/units.js";

/** Time as the scheduler and the backends see it, so that hours of it can be simulated. */
export interface Clock {
  now(): number;
  /** Returns the way to cancel. With 0, it runs once the changes that came together have all been made. */
  after(delayMs: number, action: () => void): () => void;
}

export const systemClock: Clock = {
  now: () => Date.now(),
  after(delayMs: number, action: () => void): () => void {
    if (delayMs > 0) {
      const timer = setTimeout(action, Math.min(delayMs, MAX_TIMER_MS));
      return (): void => clearTimeout(timer);
    }
    const immediate = setImmediate(action);
    return (): void => clearImmediate(immediate);
  },
};

export function sleepOnClock(clock: Clock, delayMs: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const cancel = clock.after(delayMs, () => {
      signal.removeEventListener("abort", leave);
      resolve();
    });
    const leave = (): void => {
      cancel();
      reject(signal.reason);
    };
    signal.addEventListener("abort", leave, { once: true });
  });
}

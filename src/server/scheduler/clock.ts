import { MAX_TIMER_MS } from "../../util/units.js";

/** The time source of the scheduler and the model servers, so that tests can simulate hours. */
export interface Clock {
  now(): number;
  /** Returns a function that cancels. With 0, the action runs after the current turn of the event loop. */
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

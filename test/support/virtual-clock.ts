import { setImmediate as settle } from "node:timers/promises";

export const MINUTE = 60_000;

/** A `Clock` on which time passes only as fast as its timers can be run. */
export function virtualClock() {
  let now = 0;
  const timers = [];
  const clock = {
    now: () => now,
    after(delayMs, action) {
      const timer = { at: now + Math.max(0, delayMs), action };
      timers.splice(timers.findLastIndex(({ at }) => at <= timer.at) + 1, 0, timer);
      return () => {
        if (timers.includes(timer)) timers.splice(timers.indexOf(timer), 1);
      };
    },
    sleep: (delayMs) => new Promise((resolve) => clock.after(delayMs, resolve)),

    /** Runs the timers that fall within the time, or until `done` holds. */
    async run(durationMs, done = () => false) {
      const end = now + durationMs;
      for (await settle(); !done() && timers[0]?.at <= end; await settle()) {
        const { at, action } = timers.shift();
        now = at;
        action();
      }
      if (!done()) now = end;
    },
    pending: () => timers.length,
  };
  return clock;
}

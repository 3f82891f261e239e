import { setTimeout as sleep } from "node:timers/promises";

/** Up to this many monitors of one kind look as often as they like. */
const MONITORS_AT_FULL_PACE = 100;

/**
 * Paces the monitors of one kind. Past a hundred of them each looks less often, so that together they cost no more.
 * At their usual pace, a cluster's thousand runs would need more than the server's one thread.
 */
export class MonitorPollTimer {
  readonly #tickMs: number;
  #waiting = 0;

  constructor(tickMs: number) {
    this.#tickMs = tickMs;
  }

  /** Waits until the next look is due. Gives false once `stopped` has fired. */
  async nextLook(stopped: AbortSignal): Promise<boolean> {
    const waitMs = this.#tickMs * Math.max(1, ++this.#waiting / MONITORS_AT_FULL_PACE);
    const isDue = await sleep(Math.round(waitMs), true, { signal: stopped }).catch(() => false);
    this.#waiting--;
    return isDue;
  }
}

export interface MonitorPollTimers {
  agent: MonitorPollTimer;
  disk: MonitorPollTimer;
}

export function createMonitorPollTimers(): MonitorPollTimers {
  return { agent: new MonitorPollTimer(500), disk: new MonitorPollTimer(200) };
}

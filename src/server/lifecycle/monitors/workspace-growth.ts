const MIN_PAUSE_MS = 1000;
/** Measuring takes at most a fifth of the time, however large the workspace. */
const PAUSE_PER_MEASURING_MS = 4;
/** Space that other programs free can hide what a run writes, so the workspace is measured at least this often. */
const MAX_ESTIMATE_AGE_MS = 5 * 60_000;

/**
 * Decides when to measure a workspace, which costs a container. It can hardly grow by more than the disk's free space
 * shrinks, so it is measured only once those drops could add up to the limit. This class does no I/O.
 */
export class WorkspaceGrowthEstimate {
  readonly #limitBytes: number;
  #atMostBytes: number;
  #freeBytes: number;
  #measuredAt: number;
  #notBefore = 0;

  /** `unwatched` is for a run that has already worked for some time. */
  constructor(limitBytes: number, start: { freeBytes: number; now: number; unwatched: boolean }) {
    this.#limitBytes = limitBytes;
    this.#atMostBytes = start.unwatched ? limitBytes : 0;
    this.#freeBytes = start.freeBytes;
    this.#measuredAt = start.now;
  }

  observe(freeBytes: number): void {
    this.#atMostBytes += Math.max(0, this.#freeBytes - freeBytes);
    this.#freeBytes = freeBytes;
  }

  get couldBeOver(): boolean {
    return this.#atMostBytes >= this.#limitBytes;
  }

  isDue(now: number): boolean {
    return now >= this.#notBefore && (this.couldBeOver || now - this.#measuredAt >= MAX_ESTIMATE_AGE_MS);
  }

  /** Returns a function that takes the measurement, or undefined if it failed. Space lost meanwhile is added to it. */
  beginMeasuring(startedAt: number): (bytes: number | undefined, now: number) => void {
    const before = this.#atMostBytes;
    this.#notBefore = Number.POSITIVE_INFINITY;
    return (bytes, now): void => {
      this.#notBefore = now + Math.max(MIN_PAUSE_MS, PAUSE_PER_MEASURING_MS * (now - startedAt));
      if (bytes === undefined) return;
      this.#atMostBytes += bytes - before;
      this.#measuredAt = now;
    };
  }
}

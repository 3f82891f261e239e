const MIN_PAUSE_MS = 1000;
/** Measuring takes at most a fifth of the time, however large the workspace. */
const PAUSE_PER_MEASURING_MS = 4;
/** What others free can hide what a run writes between two looks, so no estimate is trusted for longer. */
const MAX_ESTIMATE_AGE_MS = 5 * 60_000;

/**
 * Decides when a workspace is worth measuring, which costs a container. It can hardly have grown by more than the
 * disk has lost, so nothing is measured until those losses could add up to the limit. It does no I/O.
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

  /** Returns the way to report the result, if there is one. What the disk loses meanwhile counts on top of it. */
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

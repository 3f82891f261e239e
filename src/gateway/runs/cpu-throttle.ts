import { MIB } from "../../util/units.js";

/** The part of the event loop's time that one run may take while others are open. */
const SHARE = 0.2;
/** The CPU time that it may use in one burst before the share applies. */
const BURST_MS = 50;
/** The cost of receiving and answering a request, which is not measured. */
const OVERHEAD_MS = 0.5;
/** The cost of reading a body and collecting its garbage, also when the body is discarded. */
const READING_MS_PER_MIB = 3;

function cpuMs(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

/** Keeps a run from hogging the event loop: its requests go one at a time, with pauses that match their cost. */
export class CpuThrottle {
  readonly #contended: () => boolean;
  readonly #queue = new Set<() => void>();
  #running = false;
  /** The time at which the work done so far is back within the run's share. */
  #paidAt = 0;

  constructor(contended: () => boolean) {
    this.#contended = contended;
  }

  /** Waits until the run may use the CPU. The caller is charged for all that it does until it next waits for I/O. */
  acquire(signal: AbortSignal): Promise<void> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const leave = (): void => {
        this.#queue.delete(begin);
        reject(signal.reason);
      };
      const begin = (): void => {
        signal.removeEventListener("abort", leave);
        resolve();
      };
      signal.addEventListener("abort", leave, { once: true });
      this.#queue.add(begin);
      if (!this.#running) this.#schedule();
    });
  }

  countBytes(bytes: number): void {
    this.#charge((bytes / MIB) * READING_MS_PER_MIB, performance.now());
  }

  #charge(tookMs: number, startedAt: number): void {
    if (this.#contended()) this.#paidAt = Math.max(this.#paidAt, startedAt) + tookMs / SHARE;
  }

  #schedule(): void {
    this.#running = this.#queue.size > 0;
    if (!this.#running) return;
    const pauseMs = this.#paidAt - performance.now() - BURST_MS / SHARE;
    if (pauseMs > 0) setTimeout(() => this.#runNext(), pauseMs).unref();
    else this.#runNext();
  }

  /** Promise continuations run between two immediates, and nothing else does. */
  #runNext(): void {
    let [startedAt, cpuBefore] = [0, 0];
    setImmediate(() => {
      [startedAt, cpuBefore] = [performance.now(), cpuMs()];
      const [begin] = this.#queue;
      if (begin && this.#queue.delete(begin)) begin();
    });
    setImmediate(() => {
      // The clock also runs while the host is busy elsewhere, and CPU time includes other threads.
      const tookMs = Math.min(performance.now() - startedAt, cpuMs() - cpuBefore) + OVERHEAD_MS;
      this.#charge(tookMs, startedAt);
      this.#schedule();
    });
  }
}

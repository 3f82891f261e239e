import { MIB } from "../../util/units.js";

/** The part of the event loop's time that one run may take while others are open. */
const SHARE = 0.2;
/** What it may take at a stretch before that applies. */
const BURST_MS = 50;
/** Receiving and answering a request, which happens outside its turn. */
const OVERHEAD_MS = 0.5;
/** Likewise for its bytes, also those that are thrown away, with the collecting of that garbage. */
const READING_MS_PER_MIB = 3;

function cpuMs(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

/** Gives one run's requests their turns on the event loop, one at a time, with rests in proportion to their cost. */
export class CpuThrottle {
  readonly #contended: () => boolean;
  readonly #queue = new Set<() => void>();
  #running = false;
  /** When the work done so far will have been paid for. */
  #paidAt = 0;

  constructor(contended: () => boolean) {
    this.#contended = contended;
  }

  /** All that the caller does from here until it next waits for I/O counts as its turn. */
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

import { SlotQueue } from "./slot-queue.js";

/** A fixed number of slots for work that needs no model, shared among users as a model's are. */
export class FairSemaphore {
  readonly #count: number;
  readonly #queue: SlotQueue;
  #arrivals = 0;

  constructor(count: number, weightOf: (user: string) => number) {
    this.#count = count;
    this.#queue = new SlotQueue(weightOf);
  }

  /** `signal` ends the wait. Work that has begun keeps its slot until it settles. */
  async use<T>(user: string, signal: AbortSignal, work: () => Promise<T>): Promise<T> {
    signal.throwIfAborted();
    const arrivedAt = ++this.#arrivals;
    const run = String(arrivedAt);
    let stopWaiting = (): void => {};
    try {
      await new Promise<void>((grant, reject) => {
        stopWaiting = (): void => reject(signal.reason);
        signal.addEventListener("abort", stopWaiting);
        this.#queue.join({ run, pool: "", user, arrivedAt, grant, onWait: () => {} });
        this.#fill();
      });
      return await work();
    } finally {
      signal.removeEventListener("abort", stopWaiting);
      this.#queue.leave(run, 0);
      this.#fill();
    }
  }

  #fill(): void {
    const free = this.#count - this.#queue.holders.size;
    if (free > 0) this.#queue.grant(free);
  }
}

import { Line } from "./line.js";

/** A fixed number of slots for work that needs no model, shared among users as a model's are. */
export class Slots {
  readonly #count: number;
  readonly #line: Line;
  #arrivals = 0;

  constructor(count: number, shareOf: (user: string) => number) {
    this.#count = count;
    this.#line = new Line(shareOf);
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
        this.#line.join({ run, pool: "", user, arrivedAt, grant, onWait: () => {} });
        this.#fill();
      });
      return await work();
    } finally {
      signal.removeEventListener("abort", stopWaiting);
      this.#line.leave(run, 0);
      this.#fill();
    }
  }

  #fill(): void {
    const free = this.#count - this.#line.holders.size;
    if (free > 0) this.#line.grant(free);
  }
}

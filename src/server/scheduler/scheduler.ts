import { type Claim, decide } from "./decide.js";

interface Waiter {
  claim: Claim;
  grant(): void;
  onWait(reason: string): void;
}

/** Holds the queue and the slots, and applies `decide` whenever either changes. */
export class Scheduler {
  readonly #slotsOf: (pool: string) => number;
  readonly #waiting = new Map<string, Waiter>();
  readonly #holding = new Map<string, Claim>();
  #due = false;

  constructor(slotsOf: (pool: string) => number) {
    this.#slotsOf = slotsOf;
  }

  /** Resolves once the run holds a slot. */
  acquire(claim: Claim, signal: AbortSignal, onWait: (reason: string) => void): Promise<void> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      if (this.#holding.has(claim.run)) return resolve();
      const leave = (): void => {
        this.release(claim.run);
        reject(signal.reason);
      };
      const grant = (): void => {
        signal.removeEventListener("abort", leave);
        resolve();
      };
      signal.addEventListener("abort", leave, { once: true });
      this.#waiting.set(claim.run, { claim, grant, onWait });
      this.#reconsider();
    });
  }

  /** Records a slot that was granted before a restart. */
  restore(claim: Claim): void {
    this.#holding.set(claim.run, claim);
  }

  release(run: string): void {
    if (this.#holding.delete(run) || this.#waiting.delete(run)) this.#reconsider();
  }

  load(pool: string): { used: number; queued: number } {
    return {
      used: [...this.#holding.values()].filter((claim) => claim.pool === pool).length,
      queued: [...this.#waiting.values()].filter(({ claim }) => claim.pool === pool).length,
    };
  }

  /** Changes that come together, as at a restart, get one decision. */
  #reconsider(): void {
    if (this.#due) return;
    this.#due = true;
    setImmediate(() => {
      this.#due = false;
      const waiting = [...this.#waiting.values()].map(({ claim }) => claim);
      const { granted, reasons } = decide(waiting, [...this.#holding.values()], this.#slotsOf);
      for (const run of granted) {
        const waiter = this.#waiting.get(run) as Waiter;
        this.#waiting.delete(run);
        this.#holding.set(run, waiter.claim);
        waiter.grant();
      }
      for (const [run, reason] of reasons) this.#waiting.get(run)?.onWait(reason);
    });
  }
}

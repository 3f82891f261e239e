import { FairShareTracker } from "./fair-share.js";
import { FairShareQueue } from "./fair-share-queue.js";
import type { QueueSnapshot, SlotPool, SlotRequest } from "./types.js";

/** Only the first places are told of each change. Telling everyone would cost the square of the queue's length. */
const NOTIFIED_PLACES = 20;

/** A request in a queue, with callbacks to whoever made it. */
interface WaitingSlotRequest extends SlotRequest {
  grant(): void;
  onWait(reason: string): void;
  lastMessage?: string;
}

/** One pool's waiters, and the runs that hold its slots. */
export class SlotQueue {
  /** Each run's user. */
  readonly holders = new Map<string, string>();
  #servedAt = Number.NEGATIVE_INFINITY;
  readonly #order: FairShareQueue<WaitingSlotRequest>;
  readonly #trackers: FairShareTracker[];
  readonly #unnotified = new Set<WaitingSlotRequest>();
  #reason = "";

  /** `host` counts these slots too, together with those of other queues. */
  constructor(weightOf: (user: string) => number, host?: FairShareTracker) {
    const own = new FairShareTracker(weightOf);
    this.#order = new FairShareQueue(own);
    this.#trackers = host ? [own, host] : [own];
  }

  get length(): number {
    return this.#order.length;
  }

  join(waiter: WaitingSlotRequest): void {
    this.#order.add(waiter);
    this.#unnotified.add(waiter);
  }

  hold({ run, user }: SlotRequest): void {
    this.holders.set(run, user);
    for (const tracker of this.#trackers) tracker.take(user);
  }

  leave(run: string, now: number): void {
    const holder = this.holders.get(run);
    if (this.holders.delete(run)) {
      for (const tracker of this.#trackers) tracker.release(holder as string);
      this.#servedAt = now;
      return;
    }
    const waiter = this.#order.find(run);
    if (waiter) this.#remove(waiter);
  }

  /** It is valid until the queue changes. */
  snapshot(pool: SlotPool): QueueSnapshot {
    const order = this.#order;
    const waiters = { waiting: order.inOrder(), users: order.users(), waitingSince: order.earliestArrival() };
    return { pool, held: this.holders.size, servedAt: this.#servedAt, ...waiters };
  }

  grant(count: number): void {
    for (const waiter of this.#order.first(count)) {
      this.#remove(waiter);
      this.hold(waiter);
      waiter.grant();
    }
  }

  /** Tells new waiters, and those near the front whose message has changed. The others call `waitReason`. */
  notifyWaiters(reason: string): void {
    this.#reason = reason;
    for (const [at, waiter] of this.#order.first(NOTIFIED_PLACES).entries()) this.#notify(waiter, at + 1);
    for (const waiter of this.#unnotified) this.#notify(waiter, this.#order.placeOf(waiter));
  }

  /** Undefined for a run that is not waiting, or that no decision has seen yet. */
  waitReason(run: string): string | undefined {
    const waiter = this.#order.find(run);
    if (!waiter || this.#unnotified.has(waiter)) return undefined;
    return this.#message(this.#order.placeOf(waiter));
  }

  #message(place: number): string {
    return `Waiting for ${this.#reason}; number ${place} in line.`;
  }

  #notify(waiter: WaitingSlotRequest, place: number): void {
    this.#unnotified.delete(waiter);
    const message = this.#message(place);
    if (message === waiter.lastMessage) return;
    waiter.lastMessage = message;
    waiter.onWait(message);
  }

  #remove(waiter: WaitingSlotRequest): void {
    this.#order.remove(waiter);
    this.#unnotified.delete(waiter);
  }
}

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

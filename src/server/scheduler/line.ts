import { Shares } from "./shares.js";
import type { Claim, Queue } from "./state.js";
import { Turns } from "./turns.js";

/** A claim that waits, with the way to reach whoever made it. */
export interface Waiter extends Claim {
  grant(): void;
  onWait(reason: string): void;
  told?: string;
}

/** Only these hear of each move. Telling everyone would cost the square of a queue's length. */
const PLACES_TOLD = 20;

/** One pool's waiters, and the runs that hold its slots. */
export class Line {
  /** Each run's user. */
  readonly holders = new Map<string, string>();
  servedAt = Number.NEGATIVE_INFINITY;
  readonly #turns: Turns<Waiter>;
  readonly #accounts: Shares[];
  readonly #untold = new Set<Waiter>();
  #reason = "";

  /** `host` also counts these slots, with those of other lines. */
  constructor(shareOf: (user: string) => number, host?: Shares) {
    const own = new Shares(shareOf);
    this.#turns = new Turns(own);
    this.#accounts = host ? [own, host] : [own];
  }

  get length(): number {
    return this.#turns.length;
  }

  join(waiter: Waiter): void {
    this.#turns.add(waiter);
    this.#untold.add(waiter);
  }

  hold({ run, user }: Claim): void {
    this.holders.set(run, user);
    for (const account of this.#accounts) account.take(user);
  }

  leave(run: string, now: number): void {
    const holder = this.holders.get(run);
    if (this.holders.delete(run)) {
      for (const account of this.#accounts) account.giveBack(holder as string);
      this.servedAt = now;
      return;
    }
    const waiter = this.#turns.find(run);
    if (waiter) this.#remove(waiter);
  }

  /** The waiters as a decision sees them. It holds until the line changes. */
  view(): Pick<Queue, "waiting" | "users" | "waitingSince"> {
    const turns = this.#turns;
    return { waiting: turns.inOrder(), users: turns.users(), waitingSince: turns.earliestArrival() };
  }

  grant(count: number): void {
    for (const waiter of this.#turns.first(count)) {
      this.#remove(waiter);
      this.hold(waiter);
      waiter.grant();
    }
  }

  /** Tells the newcomers, and those near the head for whom something has changed. The others ask `waitReason`. */
  tell(reason: string): void {
    this.#reason = reason;
    for (const [at, waiter] of this.#turns.first(PLACES_TOLD).entries()) this.#tellPlace(waiter, at + 1);
    for (const waiter of this.#untold) this.#tellPlace(waiter, this.#turns.placeOf(waiter));
  }

  /** Nothing for a run that does not wait, or that no decision has seen yet. */
  waitReason(run: string): string | undefined {
    const waiter = this.#turns.find(run);
    if (!waiter || this.#untold.has(waiter)) return undefined;
    return this.#sentence(this.#turns.placeOf(waiter));
  }

  #sentence(place: number): string {
    return `Waiting for ${this.#reason}; number ${place} in line.`;
  }

  #tellPlace(waiter: Waiter, place: number): void {
    this.#untold.delete(waiter);
    const sentence = this.#sentence(place);
    if (sentence === waiter.told) return;
    waiter.told = sentence;
    waiter.onWait(sentence);
  }

  #remove(waiter: Waiter): void {
    this.#turns.remove(waiter);
    this.#untold.delete(waiter);
  }
}

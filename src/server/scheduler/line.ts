import { compareStandings, Shares, type Standing } from "./shares.js";
import type { Claim, Queue } from "./state.js";

/** A claim that waits, with the way to reach whoever made it. */
export interface Waiter extends Claim {
  grant(): void;
  onWait(reason: string): void;
  told?: { reason: string; place: number };
}

/** One pool's waiters, and the runs that hold its slots. Users take turns, and each one's claims go by arrival. */
export class Line {
  /** In order once `arrange` has run. */
  waiting: Waiter[] = [];
  /** Each run's user. */
  readonly holders = new Map<string, string>();
  servedAt = Number.NEGATIVE_INFINITY;
  readonly #own: Shares;
  readonly #accounts: Shares[];

  /** `host` also counts these slots, with those of other lines. */
  constructor(shareOf: (user: string) => number, host?: Shares) {
    this.#own = new Shares(shareOf);
    this.#accounts = host ? [this.#own, host] : [this.#own];
  }

  join(waiter: Waiter): void {
    this.waiting.push(waiter);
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
    const at = this.waiting.findIndex((waiter) => waiter.run === run);
    if (at >= 0) this.waiting.splice(at, 1);
  }

  /** Orders the waiters. A run that waits again, as after a restart, gets its old place among its user's. */
  arrange(): Pick<Queue, "waiting" | "users" | "waitingSince"> {
    const byArrival = this.waiting.sort((a, b) => a.arrivedAt - b.arrivedAt);
    const users = new Map<string, number>();
    for (const { user } of byArrival) users.set(user, (users.get(user) ?? 0) + 1);
    if (users.size > 1) {
      const standings = new Map([...users.keys()].map((user) => [user, this.#own.standing(user)]));
      // Each claim stands as its user would, were their earlier ones granted.
      const ranked = byArrival.map((waiter) => {
        const standing = standings.get(waiter.user) as Standing;
        standings.set(waiter.user, { ...standing, held: standing.held + 1 });
        return { waiter, standing };
      });
      this.waiting = ranked.sort((a, b) => compareStandings(a.standing, b.standing)).map(({ waiter }) => waiter);
    }
    return { waiting: this.waiting, users, waitingSince: byArrival[0]?.arrivedAt };
  }

  grant(count: number): void {
    for (const waiter of this.waiting.splice(0, count)) {
      this.hold(waiter);
      waiter.grant();
    }
  }

  /** Tells only those for whom something has changed. */
  tell(reason: string): void {
    this.waiting.forEach((waiter, at) => {
      const place = at + 1;
      if (waiter.told?.reason === reason && waiter.told.place === place) return;
      waiter.told = { reason, place };
      waiter.onWait(`Waiting for ${reason}; number ${place} in line.`);
    });
  }
}

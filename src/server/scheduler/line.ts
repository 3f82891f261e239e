import type { Claim } from "./state.js";

/** A claim that waits, with the way to reach whoever made it. */
export interface Waiter extends Claim {
  grant(): void;
  onWait(reason: string): void;
  told?: { reason: string; place: number };
}

/** One pool's waiters in order of arrival, and the runs that hold its slots. */
export class Line {
  readonly waiting: Waiter[] = [];
  readonly holders = new Set<string>();
  servedAt = Number.NEGATIVE_INFINITY;

  /** A run that waits again, as after a restart, gets its old place. */
  join(waiter: Waiter): void {
    this.waiting.splice(this.waiting.findLastIndex(({ arrivedAt }) => arrivedAt <= waiter.arrivedAt) + 1, 0, waiter);
  }

  leave(run: string, now: number): void {
    if (this.holders.delete(run)) {
      this.servedAt = now;
      return;
    }
    const at = this.waiting.findIndex((waiter) => waiter.run === run);
    if (at >= 0) this.waiting.splice(at, 1);
  }

  grant(count: number): void {
    for (const waiter of this.waiting.splice(0, count)) {
      this.holders.add(waiter.run);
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

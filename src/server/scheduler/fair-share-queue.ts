import { compareByFairShare, type FairShareTracker, type UserSlotUsage } from "./fair-share.js";
import type { LazyList, SlotRequest } from "./types.js";

interface Entry<T> {
  request: T;
  /** Orders requests that arrived in the same millisecond. */
  serial: number;
}

/** A position among one user's requests, which are sorted by arrival, and the slots that the user holds now. */
interface Cursor<T> {
  entries: Entry<T>[];
  usage: UserSlotUsage;
  at: number;
}

function compareArrivals(a: Entry<SlotRequest>, b: Entry<SlotRequest>): number {
  return a.request.arrivedAt - b.request.arrivedAt || a.serial - b.serial;
}

const entryAt = <T>({ entries, at }: Cursor<T>): Entry<T> => entries[at] as Entry<T>;

/** A request is ranked as if its user's earlier requests had been granted. */
function usageAt({ usage: { held, share, lastGrant }, at }: Cursor<SlotRequest>): UserSlotUsage {
  return { held: held + at, share, lastGrant };
}

function compareCursors(a: Cursor<SlotRequest>, b: Cursor<SlotRequest>): number {
  return compareByFairShare(usageAt(a), usageAt(b)) || compareArrivals(entryAt(a), entryAt(b));
}

/** How many of a user's requests arrived before this one. */
function indexIn(entries: Entry<SlotRequest>[], entry: Entry<SlotRequest>): number {
  let [low, high] = [0, entries.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (compareArrivals(entries[middle] as Entry<SlotRequest>, entry) < 0) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** How many of another user's requests go before this one. The weights give a close lower bound to count on from. */
function countAhead(other: Cursor<SlotRequest>, own: Cursor<SlotRequest>): number {
  const { held, share } = usageAt(own);
  const lowerBound = Math.floor((held / share) * other.usage.share) - other.usage.held - 1;
  other.at = Math.max(0, Math.min(lowerBound, other.entries.length));
  while (other.at < other.entries.length && compareCursors(other, own) < 0) other.at++;
  return other.at;
}

/**
 * Orders waiting requests: users alternate by fair share, and each user's requests go by arrival. The whole order is
 * never built, so the work grows with the number of users and not of requests.
 */
export class FairShareQueue<T extends SlotRequest> {
  readonly #shares: FairShareTracker;
  readonly #byUser = new Map<string, Entry<T>[]>();
  readonly #byRun = new Map<string, Entry<T>>();
  #serial = 0;

  constructor(shares: FairShareTracker) {
    this.#shares = shares;
  }

  get length(): number {
    return this.#byRun.size;
  }

  /** A run that waits again, as after a restart, gets its old place among its user's. */
  add(request: T): void {
    const entry = { request, serial: this.#serial++ };
    const entries = this.#byUser.get(request.user) ?? [];
    entries.splice(indexIn(entries, entry), 0, entry);
    this.#byUser.set(request.user, entries);
    this.#byRun.set(request.run, entry);
  }

  remove(request: T): void {
    const { entries, at } = this.#cursorOf(request);
    // V8 drops a list's head without moving the rest, which `splice` would.
    if (at === 0) entries.shift();
    else entries.splice(at, 1);
    if (entries.length === 0) this.#byUser.delete(request.user);
    this.#byRun.delete(request.run);
  }

  find(run: string): T | undefined {
    return this.#byRun.get(run)?.request;
  }

  /** The number of waiting requests of each user. */
  users(): Map<string, number> {
    return new Map([...this.#byUser].map(([user, entries]) => [user, entries.length]));
  }

  earliestArrival(): number | undefined {
    const arrivals = [...this.#byUser.values()].map(([first]) => (first as Entry<T>).request.arrivedAt);
    return arrivals.length > 0 ? Math.min(...arrivals) : undefined;
  }

  /** Counts from 1. */
  placeOf(request: T): number {
    const own = this.#cursorOf(request);
    const ahead = (other: Cursor<T>): number => (other.entries === own.entries ? own.at : countAhead(other, own));
    return this.#firstOfEachUser().reduce((place, other) => place + ahead(other), 1);
  }

  /** Merges the users' requests as far as they are read. It is valid until a request is added or removed. */
  inOrder(): LazyList<T> {
    const { length } = this;
    const cursors = this.#firstOfEachUser();
    const merged: T[] = [];
    const at = (index: number): T | undefined => {
      while (merged.length <= index && merged.length < length) {
        const next = cursors
          .filter((cursor) => cursor.at < cursor.entries.length)
          .reduce((a, b) => (compareCursors(b, a) < 0 ? b : a));
        merged.push(entryAt(next).request);
        next.at++;
      }
      return merged[index];
    };
    return { length, at };
  }

  first(count: number): T[] {
    const order = this.inOrder();
    return Array.from({ length: Math.min(count, order.length) }, (_, index) => order.at(index) as T);
  }

  #firstOfEachUser(): Cursor<T>[] {
    return [...this.#byUser].map(([user, entries]) => ({ entries, usage: this.#shares.usage(user), at: 0 }));
  }

  #cursorOf({ run, user }: T): Cursor<T> {
    const entries = this.#byUser.get(user) as Entry<T>[];
    return { entries, usage: this.#shares.usage(user), at: indexIn(entries, this.#byRun.get(run) as Entry<T>) };
  }
}

/** How many slots a user holds, and their weight. */
export interface UserSlotUsage {
  held: number;
  share: number;
  /** The serial number of the user's latest grant, or 0 if they have had none. */
  lastGrant: number;
}

/** Negative if `a` goes first: the user who holds less for their weight, and on a tie the one served longer ago. */
export function compareByFairShare(a: UserSlotUsage, b: UserSlotUsage): number {
  return a.held / a.share - b.held / b.share || a.lastGrant - b.lastGrant;
}

/** Who holds the slots of one pool, or of the host. */
export class FairShareTracker {
  readonly #weightOf: (user: string) => number;
  readonly #users = new Map<string, Omit<UserSlotUsage, "share">>();
  #grants = 0;

  constructor(weightOf: (user: string) => number) {
    this.#weightOf = weightOf;
  }

  usage(user: string): UserSlotUsage {
    return { held: 0, lastGrant: 0, ...this.#users.get(user), share: this.#weightOf(user) };
  }

  take(user: string): void {
    this.#users.set(user, { held: this.usage(user).held + 1, lastGrant: ++this.#grants });
  }

  release(user: string): void {
    const known = this.#users.get(user);
    if (known) known.held--;
  }
}

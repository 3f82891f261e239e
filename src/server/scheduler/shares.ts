/** How much of some slots a user has. */
export interface Standing {
  held: number;
  share: number;
  /** Counts up with each grant, to whomever. Zero for one who has had none. */
  lastTurn: number;
}

/** Negative if `a` goes first: whoever holds less for their share, and of equals the one served longer ago. */
export function compareStandings(a: Standing, b: Standing): number {
  return a.held / a.share - b.held / b.share || a.lastTurn - b.lastTurn;
}

/** Who holds the slots of one pool, or of the host. */
export class Shares {
  readonly #shareOf: (user: string) => number;
  readonly #users = new Map<string, Omit<Standing, "share">>();
  #turns = 0;

  constructor(shareOf: (user: string) => number) {
    this.#shareOf = shareOf;
  }

  standing(user: string): Standing {
    return { held: 0, lastTurn: 0, ...this.#users.get(user), share: this.#shareOf(user) };
  }

  take(user: string): void {
    this.#users.set(user, { held: this.standing(user).held + 1, lastTurn: ++this.#turns });
  }

  giveBack(user: string): void {
    const known = this.#users.get(user);
    if (known) known.held--;
  }
}

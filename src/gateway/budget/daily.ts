import type { DailyCap } from "../../config/model-settings.js";
import type { Amount, Ceiling } from "./ceilings.js";
import { toNanos } from "./cost.js";
import { PER_TOKEN, type Rates } from "./ledger.js";

const DAY_MS = 86_400_000;

/** The UTC date. */
export function dayOf(epochMs: number): string {
  return new Date(epochMs).toISOString().slice(0, "2000-01-01".length);
}

/** Whose caps a request counts against. It belongs to the day on which it was admitted. */
export interface Spender {
  day: string;
  user: string;
  model: string;
}

type Tally = Record<"spent" | "reserved", Amount>;
type Holder = "user" | "model";
const HOLDERS: Holder[] = ["model", "user"];

/** What each model and each user has spent and reserved, by day, over all invocations. */
export class DailyTotals {
  readonly #days = new Map<string, Map<string, Tally>>();

  add(spender: Spender, column: keyof Tally, { tokens, cost }: Amount, sign: 1 | -1 = 1): void {
    for (const holder of HOLDERS) {
      const amount = this.#tally(spender, holder)[column];
      amount.tokens += sign * tokens;
      amount.cost += sign * cost;
    }
  }

  ceilings(spender: Spender, caps: Record<Holder, DailyCap | undefined>, costRates: Rates): Ceiling[] {
    return HOLDERS.flatMap((holder) => {
      const cap = caps[holder];
      if (!cap) return [];
      const { spent, reserved } = this.#tally(spender, holder);
      const daily = {
        holder: `${holder} ${spender[holder]}`,
        setting: `that ${holder}'s daily_cap`,
        resetsAt: Date.parse(spender.day) + DAY_MS,
      };
      const ceiling = (unit: keyof Amount, budget: number, rates: Rates): Ceiling => ({
        ...{ unit, rates, daily },
        ledger: { budget, spent: spent[unit], reserved: reserved[unit] },
      });
      return [
        ...(cap.tokens ? [ceiling("tokens", cap.tokens, PER_TOKEN)] : []),
        ...(cap.cost_usd ? [ceiling("cost", toNanos(cap.cost_usd), costRates)] : []),
      ];
    });
  }

  dropBefore(today: string): void {
    for (const day of this.#days.keys()) if (day < today) this.#days.delete(day);
  }

  #tally(spender: Spender, holder: Holder): Tally {
    const tallies = this.#days.get(spender.day) ?? new Map<string, Tally>();
    const key = `${holder} ${spender[holder]}`;
    const tally = tallies.get(key) ?? { spent: { tokens: 0, cost: 0 }, reserved: { tokens: 0, cost: 0 } };
    this.#days.set(spender.day, tallies.set(key, tally));
    return tally;
  }
}

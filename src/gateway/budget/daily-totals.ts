import type { DailyCap } from "../../config/models.js";
import { usdToNanos } from "./cost.js";
import { ONE_UNIT_PER_TOKEN, type TokenRates } from "./ledger.js";
import type { BudgetLimit, TokensAndCost } from "./limits.js";

const DAY_MS = 86_400_000;

export function utcDate(epochMs: number): string {
  return new Date(epochMs).toISOString().slice(0, "2000-01-01".length);
}

/** The daily totals that a request counts against. `day` is the day on which it was admitted. */
export interface DailyTotalsKey {
  day: string;
  user: string;
  model: string;
}

type Tally = Record<"spent" | "reserved", TokensAndCost>;
type CapScope = "user" | "model";
const CAP_SCOPES: CapScope[] = ["model", "user"];

/** What each model and each user has spent and reserved, by day, over all invocations. */
export class DailyTotals {
  readonly #days = new Map<string, Map<string, Tally>>();

  add(spender: DailyTotalsKey, column: keyof Tally, { tokens, cost }: TokensAndCost, sign: 1 | -1 = 1): void {
    for (const holder of CAP_SCOPES) {
      const amount = this.#tally(spender, holder)[column];
      amount.tokens += sign * tokens;
      amount.cost += sign * cost;
    }
  }

  budgetLimits(
    spender: DailyTotalsKey,
    caps: Record<CapScope, DailyCap | undefined>,
    costRates: TokenRates,
  ): BudgetLimit[] {
    return CAP_SCOPES.flatMap((holder) => {
      const cap = caps[holder];
      if (!cap) return [];
      const { spent, reserved } = this.#tally(spender, holder);
      const daily = {
        holder: `${holder} ${spender[holder]}`,
        setting: `that ${holder}'s daily_cap`,
        resetsAt: Date.parse(spender.day) + DAY_MS,
      };
      const limit = (unit: keyof TokensAndCost, budget: number, rates: TokenRates): BudgetLimit => ({
        ...{ unit, rates, daily },
        ledger: { budget, spent: spent[unit], reserved: reserved[unit] },
      });
      return [
        ...(cap.tokens ? [limit("tokens", cap.tokens, ONE_UNIT_PER_TOKEN)] : []),
        ...(cap.cost_usd ? [limit("cost", usdToNanos(cap.cost_usd), costRates)] : []),
      ];
    });
  }

  dropBefore(today: string): void {
    for (const day of this.#days.keys()) if (day < today) this.#days.delete(day);
  }

  #tally(spender: DailyTotalsKey, holder: CapScope): Tally {
    const tallies = this.#days.get(spender.day) ?? new Map<string, Tally>();
    const key = `${holder} ${spender[holder]}`;
    const tally = tallies.get(key) ?? { spent: { tokens: 0, cost: 0 }, reserved: { tokens: 0, cost: 0 } };
    this.#days.set(spender.day, tallies.set(key, tally));
    return tally;
  }
}

import type { DailyCap } from "../../config/models.js";
import type { GatewayProblem } from "../../contract/internal/gateway-api.js";
import { formatNanosAsUsd, usdToNanos } from "./cost.js";
import {
  amountAtRates,
  decideReservation,
  type Ledger,
  ONE_PER_TOKEN,
  RATE_SCALE,
  type Reservation,
  type TokenRates,
} from "./ledger.js";

/** Tokens, and their cost in billionths of a dollar. */
export interface TokensAndCost {
  tokens: number;
  cost: number;
}

/** One of the limits that a request must fit under. */
export interface BudgetLimit {
  unit: keyof TokensAndCost;
  ledger: Ledger;
  rates: TokenRates;
  /** Absent for a task's own budget. */
  daily?: { holder: string; setting: string; resetsAt: number };
}

type LimitsDecision =
  { verdict: "grant"; claim: Reservation } | { verdict: "wait" } | { verdict: "refuse"; by: BudgetLimit };

/** Finds the reservation that fits within all limits at once. */
export function decideWithinLimits(budgetLimits: BudgetLimit[], wanted: Reservation): LimitsDecision {
  let { output } = wanted;
  let waits = false;
  for (const limit of budgetLimits) {
    const decision = decideReservation(limit.ledger, wanted, limit.rates);
    if (decision.verdict === "refuse") return { verdict: "refuse", by: limit };
    if (decision.verdict === "grant") output = Math.min(output, decision.claim.output);
    else waits = true;
  }
  return waits ? { verdict: "wait" } : { verdict: "grant", claim: { input: wanted.input, output } };
}

/** The longest prompt that the tightest limit can still pay for. */
export function maxPromptTokens(budgetLimits: BudgetLimit[]): number {
  const bounding = budgetLimits.filter(({ rates }) => rates.input > 0);
  return Math.min(...bounding.map(({ ledger, rates }) => ((ledger.budget - ledger.spent) * RATE_SCALE) / rates.input));
}

export function describeBudgetRefusal(
  { unit, ledger, rates, daily }: BudgetLimit,
  { input }: Reservation,
): GatewayProblem {
  const format = unit === "cost" ? formatNanosAsUsd : (tokens: number): string => tokens.toLocaleString("en-US");
  const all = format(ledger.budget) + (unit === "tokens" ? " tokens" : "");
  const needed = format(amountAtRates({ input, output: 0 }, rates));
  const lack = `cannot cover another request (${format(ledger.spent)} are used, and its prompt may take ${needed})`;
  if (!daily) {
    const option = unit === "cost" ? "max_cost_usd" : "token_budget";
    return { kind: "budget_exhausted", message: `The budget of ${all} ${lack}; raise ${option} or split the task.` };
  }
  const resetsAt = new Date(daily.resetsAt).toISOString().replace(".000", "");
  const advice = `it resets at ${resetsAt}, so wait until then or raise ${daily.setting}`;
  return { kind: "daily_cap", message: `The daily cap of ${all} for ${daily.holder} ${lack}; ${advice}.` };
}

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
        ...(cap.tokens ? [limit("tokens", cap.tokens, ONE_PER_TOKEN)] : []),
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

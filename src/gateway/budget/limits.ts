import type { DailyCap } from "../../config/models.js";
import { higherBatchCeilingAdvice } from "../../contract/errors.js";
import type { BatchCeilingName, GatewayProblem } from "../../contract/internal/gateway-api.js";
import {
  affordableOutputTokens,
  formatNanosAsUsd,
  MIN_OUTPUT_TOKENS,
  RATE_SCALE,
  reservationAmountAtRates,
  TOKEN_COUNTING_RATES,
  type TokenRates,
  type TokenReservation,
  type TokensAndCost,
  usdToNanos,
} from "./tokens-and-cost.js";

/** One of the limits that a request must fit under. */
export interface BudgetLimit {
  unit: keyof TokensAndCost;
  budget: number;
  spent: number;
  /** The sum reserved by requests in flight. */
  reserved: number;
  rates: TokenRates;
  /** A task's own budget has neither of these. */
  daily?: { holder: string; setting: string; resetsAt: number };
  ceiling?: BatchCeilingName;
}

/** What a task or a batch, or a model or a user in one day, has spent and reserved. */
export class SpendingTally {
  readonly spent: TokensAndCost = { tokens: 0, cost: 0 };
  readonly reserved: TokensAndCost = { tokens: 0, cost: 0 };

  add(column: "spent" | "reserved", { tokens, cost }: TokensAndCost, sign: 1 | -1 = 1): void {
    this[column].tokens += sign * tokens;
    this[column].cost += sign * cost;
  }

  limit(unit: keyof TokensAndCost, budget: number, rates: TokenRates, daily?: BudgetLimit["daily"]): BudgetLimit {
    return { unit, rates, daily, budget, spent: this.spent[unit], reserved: this.reserved[unit] };
  }
}

type LimitsDecision =
  { verdict: "grant"; claim: TokenReservation } | { verdict: "wait" } | { verdict: "refuse"; by: BudgetLimit };

/** Grants a reservation only if it fits beside all others, so `spent + reserved` never exceeds any budget. */
export function decideReservation(budgetLimits: BudgetLimit[], wanted: TokenReservation): LimitsDecision {
  const { input } = wanted;
  let { output } = wanted;
  let waits = false;
  for (const limit of budgetLimits) {
    const { budget, spent, reserved, rates } = limit;
    const affordable = affordableOutputTokens(budget - spent, input, rates);
    if (affordable < Math.min(wanted.output, MIN_OUTPUT_TOKENS)) return { verdict: "refuse", by: limit };
    // Requests in flight will release most of what they reserved, so waiting is better than a shortened reply.
    waits ||= reserved > 0 && affordableOutputTokens(budget - spent - reserved, input, rates) < wanted.output;
    output = Math.min(output, affordable);
  }
  return waits ? { verdict: "wait" } : { verdict: "grant", claim: { input, output } };
}

/** The limit that leaves the fewest output tokens beside a prompt of this size. */
export function tightestLimit(budgetLimits: BudgetLimit[], input: number): BudgetLimit | undefined {
  const room = ({ budget, spent, rates }: BudgetLimit): number => affordableOutputTokens(budget - spent, input, rates);
  return budgetLimits.toSorted((a, b) => room(a) - room(b))[0];
}

/** The longest prompt that the tightest limit can still pay for, and that stays out of a long-context tier. */
export function maxPromptTokens(budgetLimits: BudgetLimit[]): number {
  const bounding = budgetLimits.filter(({ rates }) => rates.input > 0);
  return Math.min(
    ...bounding.map(({ budget, spent, rates }) => ((budget - spent) * RATE_SCALE) / rates.input),
    ...budgetLimits.flatMap(({ rates }) => rates.long?.above ?? []),
  );
}

export function describeBudgetRefusal(
  { unit, budget, spent, rates, daily, ceiling }: BudgetLimit,
  { input }: TokenReservation,
): GatewayProblem {
  const format = unit === "cost" ? formatNanosAsUsd : (tokens: number): string => tokens.toLocaleString("en-US");
  const all = format(budget) + (unit === "tokens" ? " tokens" : "");
  const needed = format(reservationAmountAtRates({ input, output: 0 }, rates));
  const tier = rates.long && input > rates.long.above ? " at the long-context price" : "";
  const lack = `cannot cover another request (${format(spent)} are used, and its prompt may take ${needed}${tier})`;
  if (ceiling) {
    const message = `The batch's ceiling of ${all} ${lack}; ${higherBatchCeilingAdvice(ceiling)}.`;
    return { kind: "budget_exhausted", message, reason: "batch_ceiling" };
  }
  if (!daily) {
    // By default a task has all that its model allows, and asking for more would be refused.
    const raise =
      unit === "cost" ? "raise max_cost_usd" : "raise token_budget, up to the config's models.NAME.token_budget";
    const newBudgetIsEnough = reservationAmountAtRates({ input, output: 0 }, rates) < budget;
    const advice = newBudgetIsEnough ? `continue the task, which gets a new budget, or ${raise}` : raise;
    return { kind: "budget_exhausted", message: `The budget of ${all} ${lack}; ${advice}.` };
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

type CapScope = "user" | "model";
const CAP_SCOPES: CapScope[] = ["model", "user"];

/** What each model and each user has spent and reserved, by day, over all invocations. */
export class DailyTotals {
  readonly #days = new Map<string, Map<string, SpendingTally>>();

  talliesFor(spender: DailyTotalsKey): SpendingTally[] {
    return CAP_SCOPES.map((holder) => this.#tally(spender, holder));
  }

  budgetLimits(
    spender: DailyTotalsKey,
    caps: Record<CapScope, DailyCap | undefined>,
    costRates: TokenRates,
  ): BudgetLimit[] {
    return CAP_SCOPES.flatMap((holder) => {
      const cap = caps[holder];
      if (!cap) return [];
      const tally = this.#tally(spender, holder);
      const daily = {
        holder: `${holder} ${spender[holder]}`,
        setting: `that ${holder}'s daily_cap`,
        resetsAt: Date.parse(spender.day) + DAY_MS,
      };
      return [
        ...(cap.tokens ? [tally.limit("tokens", cap.tokens, TOKEN_COUNTING_RATES, daily)] : []),
        ...(cap.cost_usd ? [tally.limit("cost", usdToNanos(cap.cost_usd), costRates, daily)] : []),
      ];
    });
  }

  dropBefore(today: string): void {
    for (const day of this.#days.keys()) if (day < today) this.#days.delete(day);
  }

  #tally(spender: DailyTotalsKey, holder: CapScope): SpendingTally {
    const tallies = this.#days.get(spender.day) ?? new Map<string, SpendingTally>();
    const key = `${holder} ${spender[holder]}`;
    const tally = tallies.get(key) ?? new SpendingTally();
    this.#days.set(spender.day, tallies.set(key, tally));
    return tally;
  }
}

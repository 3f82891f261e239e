import type { GatewayProblem } from "../../contract/internal/gateway-api.js";
import { formatNanosAsUsd } from "./cost.js";
import {
  amountAtRates,
  type BudgetLedger,
  decideReservation,
  RATE_SCALE,
  type ReservedTokens,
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
  ledger: BudgetLedger;
  rates: TokenRates;
  /** Absent for a task's own budget. */
  daily?: { holder: string; setting: string; resetsAt: number };
}

export type LimitsDecision =
  { verdict: "grant"; claim: ReservedTokens } | { verdict: "wait" } | { verdict: "refuse"; by: BudgetLimit };

/** Finds the reservation that fits within all limits at once. */
export function decideWithinLimits(budgetLimits: BudgetLimit[], wanted: ReservedTokens): LimitsDecision {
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
  { input }: ReservedTokens,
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

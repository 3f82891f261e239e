import type { GatewayProblem } from "../../contract/internal/gateway-api.js";
import { formatUsd } from "./cost.js";
import { amountOf, type Claim, decide, type Ledger, RATE_SCALE, type Rates } from "./ledger.js";

/** Tokens, and their cost in billionths of a dollar. */
export interface Amount {
  tokens: number;
  cost: number;
}

/** One of the limits that a request must fit under. */
export interface Ceiling {
  unit: keyof Amount;
  ledger: Ledger;
  rates: Rates;
  /** Absent for a task's own budget. */
  daily?: { holder: string; setting: string; resetsAt: number };
}

export type Admission = { verdict: "grant"; claim: Claim } | { verdict: "wait" } | { verdict: "refuse"; by: Ceiling };

/** The claim that fits under all ceilings at once. */
export function admit(ceilings: Ceiling[], wanted: Claim): Admission {
  let { output } = wanted;
  let waits = false;
  for (const ceiling of ceilings) {
    const decision = decide(ceiling.ledger, wanted, ceiling.rates);
    if (decision.verdict === "refuse") return { verdict: "refuse", by: ceiling };
    if (decision.verdict === "grant") output = Math.min(output, decision.claim.output);
    else waits = true;
  }
  return waits ? { verdict: "wait" } : { verdict: "grant", claim: { input: wanted.input, output } };
}

/** How long a prompt the tightest ceiling still has room for. */
export function promptRoom(ceilings: Ceiling[]): number {
  const bounding = ceilings.filter(({ rates }) => rates.input > 0);
  return Math.min(...bounding.map(({ ledger, rates }) => ((ledger.budget - ledger.spent) * RATE_SCALE) / rates.input));
}

export function refusalBy({ unit, ledger, rates, daily }: Ceiling, { input }: Claim): GatewayProblem {
  const format = unit === "cost" ? formatUsd : (tokens: number): string => tokens.toLocaleString("en-US");
  const all = format(ledger.budget) + (unit === "tokens" ? " tokens" : "");
  const needed = format(amountOf({ input, output: 0 }, rates));
  const lack = `cannot cover another request (${format(ledger.spent)} are used, and its prompt may take ${needed})`;
  if (!daily) {
    const option = unit === "cost" ? "max_cost_usd" : "token_budget";
    return { kind: "budget_exhausted", message: `The budget of ${all} ${lack}; raise ${option} or split the task.` };
  }
  const resetsAt = new Date(daily.resetsAt).toISOString().replace(".000", "");
  const advice = `it resets at ${resetsAt}, so wait until then or raise ${daily.setting}`;
  return { kind: "daily_cap", message: `The daily cap of ${all} for ${daily.holder} ${lack}; ${advice}.` };
}

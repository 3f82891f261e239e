import type { GatewayProblem } from "../../contract/internal/gateway-api.js";
import type { Usage } from "../../contract/public/token-usage.js";
import { formatNanosAsUsd, nanosToUsd, usdToNanos } from "./cost.js";
import type { TokensAndCost } from "./limits.js";

/** What an upstream counted beyond the task's budget. */
export interface Overspend {
  tokens: number;
  cost_usd: number;
}

/** Splits a charge into the part that the budget covers and the overspend. */
export function capUsageAtBudget(usage: Usage, remaining: TokensAndCost): { usage: Usage; overrun?: Overspend } {
  const tokens = Math.max(0, usage.total_tokens - Math.max(0, remaining.tokens));
  const cost = Math.max(0, usdToNanos(usage.cost_usd) - Math.max(0, remaining.cost));
  if (tokens === 0 && cost === 0) return { usage };
  const kept = { ...usage, total_tokens: usage.total_tokens - tokens, estimated: true };
  if (cost > 0) kept.cost_usd = nanosToUsd(usdToNanos(usage.cost_usd) - cost);
  let left = tokens;
  for (const field of ["output_tokens", "input_tokens", "cache_write_tokens", "cache_read_tokens"] as const) {
    const taken = Math.min(left, kept[field]);
    kept[field] -= taken;
    left -= taken;
  }
  return { usage: kept, overrun: { tokens, cost_usd: nanosToUsd(cost) } };
}

export function describeOverspend(model: string, { tokens, cost_usd }: Overspend): GatewayProblem {
  const [excess, option] =
    tokens > 0
      ? [`${tokens.toLocaleString("en-US")} tokens`, "token_budget"]
      : [formatNanosAsUsd(usdToNanos(cost_usd)), "max_cost_usd"];
  const message = `The server of model ${model} counted more than a request allowed, ${excess} past the budget, which usage leaves out; check its token_param, or raise ${option}.`;
  return { kind: "budget_exhausted", message };
}

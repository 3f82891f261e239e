import { lacksPrice, type ModelConfig } from "../../config/models.js";
import type { TokenPrices } from "../../config/price.js";
import type { DryRun } from "../../contract/public/dry-run.js";

export interface SpendingLimits {
  tokens: number;
  usd?: number | undefined;
}

/** What one task may still spend. All its attempts, repairs and escalations share one budget. */
export interface TaskSpendingAllowance extends SpendingLimits {
  /** The highest price of a token on any of its models. */
  usdPerToken: number;
}

const highestOf = ({ input, output, cache_read, cache_write }: TokenPrices): number =>
  Math.max(input, output, cache_read, cache_write);

export function highestUsdPerToken(models: ModelConfig[]): number {
  const tiers = models.flatMap(({ price }) => (price ? [price, price.long_context || price] : []));
  return Math.max(0, ...tiers.map(highestOf)) / 1e6;
}

export const isUnpriced = (model: ModelConfig | undefined): boolean => !model || lacksPrice(model);

/** To the billionths that the gateway counts in. */
const rounded = (usd: number): number => Math.round(usd * 1e9) / 1e9;

export function highestCost({ tokens, usd = Number.POSITIVE_INFINITY, usdPerToken }: TaskSpendingAllowance): number {
  return rounded(Math.min(usd, tokens * usdPerToken));
}

/** The cost if a limited number of tokens all went to the tasks with the highest prices. */
function highestCostOfTokens(allowances: TaskSpendingAllowance[], tokens: number): number {
  let [left, usd] = [tokens, 0];
  for (const allowance of allowances.toSorted((a, b) => b.usdPerToken - a.usdPerToken)) {
    if (allowance.usdPerToken === 0) break;
    const cost = Math.min(highestCost(allowance), left * allowance.usdPerToken);
    usd += cost;
    left = Math.max(0, left - cost / allowance.usdPerToken);
  }
  return rounded(usd);
}

export type MaxBatchSpending = Pick<DryRun, "max_tokens" | "max_cost_usd" | "limited_by">;

/** The most that these tasks can spend together, within what is left of their batch's ceilings. */
export function maxBatchSpending(
  allowances: TaskSpendingAllowance[],
  ceilings: Partial<SpendingLimits> = {},
): MaxBatchSpending {
  const { tokens: tokensLeft = Number.POSITIVE_INFINITY, usd: usdLeft = Number.POSITIVE_INFINITY } = ceilings;
  const tokens = allowances.reduce((sum, allowance) => sum + allowance.tokens, 0);
  const usd = highestCostOfTokens(allowances, tokensLeft);
  return {
    max_tokens: Math.min(tokens, tokensLeft),
    max_cost_usd: rounded(Math.min(usd, usdLeft)),
    limited_by: [
      ...(tokensLeft < tokens ? (["batch_token_budget"] as const) : []),
      ...(usdLeft < usd ? (["batch_max_cost_usd"] as const) : []),
    ],
  };
}

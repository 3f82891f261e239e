import type { Price } from "../../config/models.js";
import type { Usage } from "../../contract/public/token-usage.js";
import { RATE_SCALE, type TokenCounts, type TokenRates } from "./ledger.js";

/** Money is counted in whole billionths of a dollar, so that sums are exact. */
const NANOS_PER_USD = 1e9;

export function usdToNanos(usd = 0): number {
  return Math.round(usd * NANOS_PER_USD);
}

export function nanosToUsd(nanos: number): number {
  return nanos / NANOS_PER_USD;
}

export function formatNanosAsUsd(nanos: number): string {
  return `$${nanosToUsd(nanos).toLocaleString("en-US", { minimumFractionDigits: 2, maximumFractionDigits: 6 })}`;
}

function toRate(usdPerMillion: number): number {
  return Math.round(usdPerMillion * (NANOS_PER_USD / 1e6) * RATE_SCALE);
}

export const ZERO_TOKEN_RATES: TokenRates = { input: 0, output: 0 };

/** The most that a token can cost. Only the reply tells which part of a prompt was cached. */
export function highestTokenRates(price: Price | undefined): TokenRates {
  if (!price) return ZERO_TOKEN_RATES;
  return { input: toRate(Math.max(price.input, price.cache_read, price.cache_write)), output: toRate(price.output) };
}

function costInNanos(tokens: TokenCounts, price: Price): number {
  const scaled =
    tokens.input_tokens * toRate(price.input) +
    tokens.cache_read_tokens * toRate(price.cache_read) +
    tokens.cache_write_tokens * toRate(price.cache_write) +
    tokens.output_tokens * toRate(price.output);
  return Math.ceil(scaled / RATE_SCALE);
}

export function usageWithCost(usage: Usage, price: Price | undefined): Usage {
  return price ? { ...usage, cost_usd: nanosToUsd(costInNanos(usage, price)) } : usage;
}

import type { Price } from "../../config/model-settings.js";
import type { Usage } from "../../contract/public/token-usage.js";
import { RATE_SCALE, type Rates, type Tokens } from "./ledger.js";

/** Money is counted in whole billionths of a dollar, so that sums are exact. */
const NANOS_PER_USD = 1e9;

export function toNanos(usd = 0): number {
  return Math.round(usd * NANOS_PER_USD);
}

export function toUsd(nanos: number): number {
  return nanos / NANOS_PER_USD;
}

export function formatUsd(nanos: number): string {
  return `$${toUsd(nanos).toLocaleString("en-US", { minimumFractionDigits: 2, maximumFractionDigits: 6 })}`;
}

function rateOf(usdPerMillion: number): number {
  return Math.round(usdPerMillion * (NANOS_PER_USD / 1e6) * RATE_SCALE);
}

export const NO_RATES: Rates = { input: 0, output: 0 };

/** The most that a token can cost. Only the reply tells which part of a prompt was cached. */
export function highestRates(price: Price | undefined): Rates {
  if (!price) return NO_RATES;
  return { input: rateOf(Math.max(price.input, price.cache_read, price.cache_write)), output: rateOf(price.output) };
}

function costOf(tokens: Tokens, price: Price): number {
  const scaled =
    tokens.input_tokens * rateOf(price.input) +
    tokens.cache_read_tokens * rateOf(price.cache_read) +
    tokens.cache_write_tokens * rateOf(price.cache_write) +
    tokens.output_tokens * rateOf(price.output);
  return Math.ceil(scaled / RATE_SCALE);
}

export function priced(usage: Usage, price: Price | undefined): Usage {
  return price ? { ...usage, cost_usd: toUsd(costOf(usage, price)) } : usage;
}

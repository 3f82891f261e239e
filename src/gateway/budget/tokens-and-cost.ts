import type { Price, TokenPrices } from "../../config/price.js";
import type { Usage } from "../../contract/public/token-usage.js";

export type TokenCounts = Pick<Usage, "input_tokens" | "cache_read_tokens" | "cache_write_tokens" | "output_tokens">;

export const ZERO_TOKEN_COUNTS: TokenCounts = {
  input_tokens: 0,
  cache_read_tokens: 0,
  cache_write_tokens: 0,
  output_tokens: 0,
};

/** Tokens, and their cost in billionths of a dollar. */
export interface TokensAndCost {
  tokens: number;
  cost: number;
}

/** The most tokens that a request may cost. */
export interface TokenReservation {
  input: number;
  output: number;
}

/** What one token costs, in thousandths of a limit's unit. */
export interface TokenRates {
  input: number;
  output: number;
  /** The rates of a whole request whose prompt has more than `above` tokens. */
  long?: { above: number; input: number; output: number };
}

export const RATE_SCALE = 1000;
export const TOKEN_COUNTING_RATES: TokenRates = { input: RATE_SCALE, output: RATE_SCALE };

/** A request that can afford fewer output tokens than this is refused. */
export const MIN_OUTPUT_TOKENS = 16;

/** The rates of the one tier that a prompt of this size falls in. */
export function ratesForPrompt(rates: TokenRates, promptTokens: number): TokenRates {
  const { input, output } = rates.long && promptTokens > rates.long.above ? rates.long : rates;
  return { input, output };
}

export function reservationAmountAtRates({ input, output }: TokenReservation, tiers: TokenRates): number {
  const rates = ratesForPrompt(tiers, input);
  return Math.ceil((input * rates.input + output * rates.output) / RATE_SCALE);
}

/** The output tokens that fit beside the prompt; negative if the prompt itself does not. */
export function affordableOutputTokens(left: number, input: number, tiers: TokenRates): number {
  const rates = ratesForPrompt(tiers, input);
  const rest = Math.max(0, left) * RATE_SCALE - input * rates.input;
  if (rest < 0) return -1;
  return rates.output > 0 ? Math.floor(rest / rates.output) : Number.POSITIVE_INFINITY;
}

export function totalInputTokens(tokens: TokenCounts): number {
  return tokens.input_tokens + tokens.cache_read_tokens + tokens.cache_write_tokens;
}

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

function highestRates({ input, cache_read, cache_write, output }: TokenPrices): TokenRates {
  return { input: toRate(Math.max(input, cache_read, cache_write)), output: toRate(output) };
}

/** The most that a token can cost. Only the reply tells which part of a prompt was cached. */
export function highestTokenRates(price: Price | undefined): TokenRates {
  if (!price) return ZERO_TOKEN_RATES;
  const base = highestRates(price);
  if (!price.long_context) return base;
  // A prompt whose bound is above the threshold may turn out to be below it.
  const long = highestRates(price.long_context);
  const highest = { input: Math.max(base.input, long.input), output: Math.max(base.output, long.output) };
  return { ...base, long: { above: price.long_context.above, ...highest } };
}

/** `usage` must be that of one request, since the size of its prompt chooses the prices. */
export function usageWithCost(usage: Usage, price: Price | undefined): Usage {
  if (!price) return usage;
  const { long_context: long } = price;
  const prices = long && totalInputTokens(usage) > long.above ? long : price;
  const scaled =
    usage.input_tokens * toRate(prices.input) +
    usage.cache_read_tokens * toRate(prices.cache_read) +
    usage.cache_write_tokens * toRate(prices.cache_write) +
    usage.output_tokens * toRate(prices.output);
  return { ...usage, cost_usd: nanosToUsd(Math.ceil(scaled / RATE_SCALE)) };
}

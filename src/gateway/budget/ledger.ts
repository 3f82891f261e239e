import type { Usage } from "../../contract/public/token-usage.js";

export type Tokens = Pick<Usage, "input_tokens" | "cache_read_tokens" | "cache_write_tokens" | "output_tokens">;

export const NO_TOKENS: Tokens = { input_tokens: 0, cache_read_tokens: 0, cache_write_tokens: 0, output_tokens: 0 };

/** The most tokens that a request may cost. */
export interface Claim {
  input: number;
  output: number;
}

export interface Ledger {
  readonly budget: number;
  readonly spent: number;
  /** The claims of requests in flight. */
  readonly reserved: number;
}

export type Decision = { verdict: "grant"; claim: Claim } | { verdict: "wait" | "refuse" };

/** What a token takes from a ledger, in thousandths of its unit. */
export type Rates = Claim;
export const RATE_SCALE = 1000;
export const PER_TOKEN: Rates = { input: RATE_SCALE, output: RATE_SCALE };

/** A reply with less room than this is not worth its prompt. */
export const MIN_OUTPUT = 16;

export function amountOf({ input, output }: Claim, rates: Rates): number {
  return Math.ceil((input * rates.input + output * rates.output) / RATE_SCALE);
}

/** The output tokens that fit beside the prompt; negative if the prompt itself does not. */
function outputRoom(left: number, input: number, rates: Rates): number {
  const rest = Math.max(0, left) * RATE_SCALE - input * rates.input;
  if (rest < 0) return -1;
  return rates.output > 0 ? Math.floor(rest / rates.output) : Number.POSITIVE_INFINITY;
}

/** Grants a claim only if it fits beside all others, so `spent + reserved` never passes the budget. */
export function decide({ budget, spent, reserved }: Ledger, { input, output }: Claim, rates = PER_TOKEN): Decision {
  const room = outputRoom(budget - spent, input, rates);
  if (room < Math.min(output, MIN_OUTPUT)) return { verdict: "refuse" };
  // Requests in flight will hand most of their claims back, so waiting beats a shortened reply.
  if (reserved > 0 && outputRoom(budget - spent - reserved, input, rates) < output) return { verdict: "wait" };
  return { verdict: "grant", claim: { input, output: Math.min(output, room) } };
}

export function reserve(ledger: Ledger, claim: Claim, rates = PER_TOKEN): Ledger {
  return { ...ledger, reserved: ledger.reserved + amountOf(claim, rates) };
}

export function settle(ledger: Ledger, claim: Claim, charged: number, rates = PER_TOKEN): Ledger {
  return { ...ledger, spent: ledger.spent + charged, reserved: ledger.reserved - amountOf(claim, rates) };
}

export function inputOf(tokens: Tokens): number {
  return tokens.input_tokens + tokens.cache_read_tokens + tokens.cache_write_tokens;
}

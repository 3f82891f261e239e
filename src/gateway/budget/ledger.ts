import type { Usage } from "../../contract/public/token-usage.js";

export type TokenCounts = Pick<Usage, "input_tokens" | "cache_read_tokens" | "cache_write_tokens" | "output_tokens">;

export const ZERO_TOKEN_COUNTS: TokenCounts = {
  input_tokens: 0,
  cache_read_tokens: 0,
  cache_write_tokens: 0,
  output_tokens: 0,
};

/** The most tokens that a request may cost. */
export interface Reservation {
  input: number;
  output: number;
}

export interface Ledger {
  readonly budget: number;
  readonly spent: number;
  /** The sum reserved by requests in flight. */
  readonly reserved: number;
}

type ReservationDecision = { verdict: "grant"; claim: Reservation } | { verdict: "wait" | "refuse" };

/** What one token costs, in thousandths of the ledger's unit. */
export type TokenRates = Reservation;
export const RATE_SCALE = 1000;
export const ONE_PER_TOKEN: TokenRates = { input: RATE_SCALE, output: RATE_SCALE };

/** A request that can afford fewer output tokens than this is refused. */
export const MIN_OUTPUT_TOKENS = 16;

export function amountAtRates({ input, output }: Reservation, rates: TokenRates): number {
  return Math.ceil((input * rates.input + output * rates.output) / RATE_SCALE);
}

/** The output tokens that fit beside the prompt; negative if the prompt itself does not. */
function affordableOutput(left: number, input: number, rates: TokenRates): number {
  const rest = Math.max(0, left) * RATE_SCALE - input * rates.input;
  if (rest < 0) return -1;
  return rates.output > 0 ? Math.floor(rest / rates.output) : Number.POSITIVE_INFINITY;
}

/** Grants a reservation only if it fits beside all others, so `spent + reserved` never exceeds the budget. */
export function decideReservation(
  { budget, spent, reserved }: Ledger,
  { input, output }: Reservation,
  rates = ONE_PER_TOKEN,
): ReservationDecision {
  const affordable = affordableOutput(budget - spent, input, rates);
  if (affordable < Math.min(output, MIN_OUTPUT_TOKENS)) return { verdict: "refuse" };
  // Requests in flight will release most of what they reserved, so waiting is better than a shortened reply.
  if (reserved > 0 && affordableOutput(budget - spent - reserved, input, rates) < output) return { verdict: "wait" };
  return { verdict: "grant", claim: { input, output: Math.min(output, affordable) } };
}

export function addReservation(ledger: Ledger, claim: Reservation, rates = ONE_PER_TOKEN): Ledger {
  return { ...ledger, reserved: ledger.reserved + amountAtRates(claim, rates) };
}

export function chargeReservation(ledger: Ledger, claim: Reservation, charged: number, rates = ONE_PER_TOKEN): Ledger {
  return { ...ledger, spent: ledger.spent + charged, reserved: ledger.reserved - amountAtRates(claim, rates) };
}

export function totalInputTokens(tokens: TokenCounts): number {
  return tokens.input_tokens + tokens.cache_read_tokens + tokens.cache_write_tokens;
}

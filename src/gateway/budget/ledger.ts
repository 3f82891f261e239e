import type { Usage } from "../../contract/usage.js";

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

/** A reply with less room than this is not worth its prompt. */
const MIN_OUTPUT = 16;

/** Grants a claim only if it fits beside all others, so `spent + reserved` never passes the budget. */
export function decide({ budget, spent, reserved }: Ledger, { input, output }: Claim): Decision {
  const room = budget - spent - input;
  if (room < Math.min(output, MIN_OUTPUT)) return { verdict: "refuse" };
  // Requests in flight will hand most of their claims back, so waiting beats a shortened reply.
  if (reserved > 0 && room - reserved < output) return { verdict: "wait" };
  return { verdict: "grant", claim: { input, output: Math.min(output, room) } };
}

export function reserve(ledger: Ledger, claim: Claim): Ledger {
  return { ...ledger, reserved: ledger.reserved + claim.input + claim.output };
}

export function settle(ledger: Ledger, claim: Claim, charged: number): Ledger {
  return { ...ledger, spent: ledger.spent + charged, reserved: ledger.reserved - claim.input - claim.output };
}

export function inputOf(tokens: Tokens): number {
  return tokens.input_tokens + tokens.cache_read_tokens + tokens.cache_write_tokens;
}

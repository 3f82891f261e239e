import type { GatewayProblem } from "../../contract/internal/gateway-api.js";
import type { Usage } from "../../contract/public/token-usage.js";
import type { PromptSize } from "./prompt-size.js";
import {
  formatNanosAsUsd,
  nanosToUsd,
  type TokenCounts,
  type TokenReservation,
  type TokensAndCost,
  totalInputTokens,
  usdToNanos,
  ZERO_TOKEN_COUNTS,
} from "./tokens-and-cost.js";

/** What has been seen of a reply so far. */
export interface UsageReading {
  /** The upstream's latest counts. */
  reported: Partial<TokenCounts>;
  /** The counts are the upstream's final ones. */
  final: boolean;
  /** The reply reached its proper end. */
  ended: boolean;
  /** Size of the generated content, from which missing counts are estimated. */
  outputBytes: number;
  /** The reply shows reasoning of which it holds at most a summary. */
  hidesReasoning?: boolean;
  /** The message of an error that came after status 200. */
  error?: string;
}

function toUsage(tokens: TokenCounts, estimated: boolean): Usage {
  return { requests: 1, ...tokens, total_tokens: totalInputTokens(tokens) + tokens.output_tokens, estimated };
}

/** For a request that the upstream refused or never got. */
export const UNBILLED_USAGE = toUsage(ZERO_TOKEN_COUNTS, false);

/** For a request whose outcome is unknown, as after a crash. */
export function fullReservationCharge(claim: TokenReservation): Usage {
  return toUsage({ ...ZERO_TOKEN_COUNTS, input_tokens: claim.input, output_tokens: claim.output }, true);
}

/** Whether a provider may have billed reasoning that it did not send. `expected` says that the model was to reason. */
export function mayHaveHiddenReasoning(reading: UsageReading, expected: boolean): boolean {
  const refusedAtOnce = reading.error !== undefined && reading.outputBytes === 0;
  return reading.hidesReasoning === true || (expected && !refusedAtOnce);
}

/** The upstream's final counts, or else a high estimate that stays within the reservation. */
export function computeReplyCharge(
  reading: UsageReading,
  claim: TokenReservation,
  request: { stream: boolean; prompt: PromptSize },
  mayHideReasoning = false,
): Usage & { cache_reported?: true } {
  const tokens = { ...ZERO_TOKEN_COUNTS, ...reading.reported };
  // A server that reports zero input tokens has not counted them.
  const reportedInput = totalInputTokens(tokens);
  if (reading.final && reportedInput > 0) {
    return { ...toUsage(tokens, false), ...(reading.reported.cache_read_tokens === 0 && { cache_reported: true }) };
  }

  // Some servers only guess the input count at the start of a stream.
  const input = reportedInput > 0 ? Math.min(request.prompt.estimate, claim.input) : claim.input;
  tokens.input_tokens += Math.max(0, input - reportedInput);
  // A reply that is not streamed may have been almost fully generated before any of it arrived.
  const showsAllOutput = (request.stream || reading.ended) && !mayHideReasoning;
  const output = showsAllOutput ? Math.min(reading.outputBytes, claim.output) : claim.output;
  tokens.output_tokens = Math.max(tokens.output_tokens, output);
  return toUsage(tokens, true);
}

/** What an upstream counted beyond the task's budget. */
interface Overspend {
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

/** `byBatch` says for each unit whether the batch had less left than the task. */
export function describeOverspend(
  model: string,
  { tokens, cost_usd }: Overspend,
  byBatch: Record<keyof TokensAndCost, boolean>,
): GatewayProblem {
  const [excess, option] =
    tokens > 0
      ? [`${tokens.toLocaleString("en-US")} tokens`, byBatch.tokens ? "batch_token_budget" : "token_budget"]
      : [formatNanosAsUsd(usdToNanos(cost_usd)), byBatch.cost ? "batch_max_cost_usd" : "max_cost_usd"];
  const message = `The server of model ${model} used more than a request allowed and went ${excess} past the budget (not included in usage); check its token_param, or raise ${option}.`;
  return { kind: "budget_exhausted", message, ...(option.startsWith("batch_") && { reason: "batch_ceiling" }) };
}

import type { Usage } from "../../contract/public/token-usage.js";
import { type ReservedTokens, type TokenCounts, totalInputTokens, ZERO_TOKEN_COUNTS } from "./ledger.js";
import type { PromptSize } from "./prompt-size.js";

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
  /** The message of an error that came after status 200. */
  error?: string;
}

function toUsage(tokens: TokenCounts, estimated: boolean): Usage {
  return { requests: 1, ...tokens, total_tokens: totalInputTokens(tokens) + tokens.output_tokens, estimated };
}

/** For a request that the upstream refused or never got. */
export const UNBILLED_USAGE = toUsage(ZERO_TOKEN_COUNTS, false);

/** For a request whose outcome is unknown, as after a crash. */
export function chargeFullReservation(claim: ReservedTokens): Usage {
  return toUsage({ ...ZERO_TOKEN_COUNTS, input_tokens: claim.input, output_tokens: claim.output }, true);
}

/** The upstream's final counts, or else a high estimate that stays within the reservation. */
export function chargeForReply(
  reading: UsageReading,
  claim: ReservedTokens,
  request: { stream: boolean; prompt: PromptSize },
): Usage {
  const tokens = { ...ZERO_TOKEN_COUNTS, ...reading.reported };
  // A server that reports zero input tokens has not counted them.
  const reportedInput = totalInputTokens(tokens);
  if (reading.final && reportedInput > 0) return toUsage(tokens, false);

  // Some servers only guess the input count at the start of a stream.
  const input = reportedInput > 0 ? Math.min(request.prompt.estimate, claim.input) : claim.input;
  tokens.input_tokens += Math.max(0, input - reportedInput);
  // A reply that is not streamed may have been almost fully generated before any of it arrived.
  const output = request.stream || reading.ended ? Math.min(reading.outputBytes, claim.output) : claim.output;
  tokens.output_tokens = Math.max(tokens.output_tokens, output);
  return toUsage(tokens, true);
}

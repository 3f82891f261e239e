import type { Usage } from "../../contract/public/token-usage.js";
import type { ModelRequest, Reading } from "../protocols/protocol.js";
import { type Claim, inputOf, NO_TOKENS, type Tokens } from "./ledger.js";

function usageOf(tokens: Tokens, estimated: boolean): Usage {
  return { requests: 1, ...tokens, total_tokens: inputOf(tokens) + tokens.output_tokens, estimated };
}

/** For a request that the upstream refused or never got. */
export const UNBILLED = usageOf(NO_TOKENS, false);

/** For a request of which nothing is known. */
export function chargeInFull(claim: Claim): Usage {
  return usageOf({ ...NO_TOKENS, input_tokens: claim.input, output_tokens: claim.output }, true);
}

/** The upstream's own final counts, or else an estimate that errs high and stays within the claim. */
export function chargeFor(reading: Reading, claim: Claim, request: Pick<ModelRequest, "stream" | "prompt">): Usage {
  const tokens = { ...NO_TOKENS, ...reading.reported };
  // No prompt is free: a server that says so has not counted.
  const reportedInput = inputOf(tokens);
  if (reading.final && reportedInput > 0) return usageOf(tokens, false);

  // Some servers open a stream with a mere guess at the input.
  const input = reportedInput > 0 ? Math.min(request.prompt.estimate, claim.input) : claim.input;
  tokens.input_tokens += Math.max(0, input - reportedInput);
  // A reply that is not streamed may be nearly done with nothing to show for it.
  const output = request.stream || reading.ended ? Math.min(reading.outputBytes, claim.output) : claim.output;
  tokens.output_tokens = Math.max(tokens.output_tokens, output);
  return usageOf(tokens, true);
}

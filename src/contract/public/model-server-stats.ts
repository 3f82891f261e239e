import { z } from "zod";
import type { Usage } from "./token-usage.js";

/** What the gateway measured of a model's server during one run. */
export const modelServerStatsSchema = z.object({
  cache_reported: z.boolean().describe("Whether the server ever said how much of a prompt was cached."),
  output_tokens: z.number().describe("Of the requests that succeeded at once and that the server counted."),
  seconds: z.number().describe("How long those requests took."),
});
export type ModelServerStats = z.output<typeof modelServerStatsSchema>;

/** A figure that is not known is absent. */
export const modelServerRatesSchema = z.object({
  cache_hit_rate: z.number().optional().describe("The share of input tokens that was read from the cache."),
  tokens_per_second: z.number().optional().describe("Output tokens for each second of a request."),
});
export type ModelServerRates = z.output<typeof modelServerRatesSchema>;

export interface RunUsageAndServerStats {
  usage: Usage;
  /** Absent if the run made no request, or is from a release that did not measure this. */
  serving?: ModelServerStats | undefined;
}

/**
 * The input tokens that a hit rate is a share of. A whole run counts or does not, because some servers leave the count
 * out when it is zero.
 */
export function inputTokensForCacheHitRate({ usage, serving }: RunUsageAndServerStats): number {
  return serving?.cache_reported === false
    ? 0
    : usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens;
}

/** Adds up runs. */
export class ModelServerTotals {
  #input = 0;
  #cached = 0;
  #output = 0;
  #seconds = 0;

  add(run: RunUsageAndServerStats): void {
    this.#input += inputTokensForCacheHitRate(run);
    this.#cached += run.usage.cache_read_tokens;
    this.#output += run.serving?.output_tokens ?? 0;
    this.#seconds += run.serving?.seconds ?? 0;
  }

  rates(): ModelServerRates {
    return {
      cache_hit_rate: this.#input > 0 ? this.#cached / this.#input : undefined,
      tokens_per_second: this.#seconds > 0 ? this.#output / this.#seconds : undefined,
    };
  }
}

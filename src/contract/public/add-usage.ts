// Apart from the schema, so that the dashboard need not load zod for it.
import type { Usage } from "./token-usage.js";
import { unpricedTokens } from "./unpriced-tokens.js";

export const NO_USAGE: Usage = Object.freeze({
  requests: 0,
  input_tokens: 0,
  cache_read_tokens: 0,
  cache_write_tokens: 0,
  output_tokens: 0,
  total_tokens: 0,
  estimated: false,
});

export function addUsage(a: Usage, b: Usage): Usage {
  const priced = a.cost_usd !== undefined || b.cost_usd !== undefined;
  const unpriced = unpricedTokens(a) + unpricedTokens(b);
  return {
    requests: a.requests + b.requests,
    input_tokens: a.input_tokens + b.input_tokens,
    cache_read_tokens: a.cache_read_tokens + b.cache_read_tokens,
    cache_write_tokens: a.cache_write_tokens + b.cache_write_tokens,
    output_tokens: a.output_tokens + b.output_tokens,
    total_tokens: a.total_tokens + b.total_tokens,
    estimated: a.estimated || b.estimated,
    // Rounded to the billionths that the gateway counts in, or a sum could pass its limit by a rounding error.
    ...(priced && { cost_usd: Math.round(((a.cost_usd ?? 0) + (b.cost_usd ?? 0)) * 1e9) / 1e9 }),
    ...(priced && unpriced > 0 && { unpriced_tokens: unpriced }),
  };
}

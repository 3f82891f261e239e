import { z } from "zod";

export const usageSchema = z.object({
  requests: z.number(),
  input_tokens: z.number().describe("Does not include cached tokens."),
  cache_read_tokens: z.number(),
  cache_write_tokens: z.number(),
  output_tokens: z.number(),
  total_tokens: z.number().describe("What the budget counts."),
  estimated: z
    .boolean()
    .describe("True when some request was charged by an estimate, because the model gave no token count."),
  cost_usd: z.number().optional().describe("By the model's configured price; absent without one."),
  unpriced_tokens: z
    .number()
    .optional()
    .describe("Tokens that cost_usd leaves out, because their model has no price. Present only beside cost_usd."),
});
export type Usage = z.output<typeof usageSchema>;

/** A budget in US dollars. */
export const costLimitSchema = z.number().positive().max(1_000_000);

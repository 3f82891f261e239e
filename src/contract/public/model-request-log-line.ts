import { z } from "zod";
import { mendCountsSchema } from "./reply-mend-counts.js";
import { usageSchema } from "./token-usage.js";

/** The fields of the gateway's request log that a caller sees. */
export const modelRequestLineSchema = z.object({
  ts: z.string(),
  run: z.string(),
  model: z.string(),
  /** Absent when the agent got no answer. */
  status: z.number().optional(),
  outcome: z.enum(["ok", "refused", "failed", "cancelled", "interrupted"]),
  kind: z.string().optional(),
  latency_ms: z.number().optional(),
  retries: z.number().optional(),
  mends: mendCountsSchema.optional(),
  ...usageSchema.omit({ unpriced_tokens: true }).shape,
});
export type ModelRequestLogLine = z.output<typeof modelRequestLineSchema>;

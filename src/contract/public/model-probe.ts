import { z } from "zod";

/** Keys of a model's entry in the config, with the values to give them. */
const modelChangesSchema = z.object({
  provider: z.string().optional(),
  endpoint: z.string().optional(),
  protocol: z.string().optional(),
  token_param: z.string().optional(),
  drop_params: z.array(z.string()).optional(),
  max_output_tokens: z.number().optional(),
  context_window: z.number().optional(),
  vision: z.boolean().optional(),
});
export type SuggestedModelSettings = z.output<typeof modelChangesSchema>;

/** How a two-turn tool call in one agent's shape went. */
export const agentProbeSchema = z.object({
  agent: z.string(),
  works: z.boolean(),
  finding: z.string().optional(),
  changes: modelChangesSchema.optional().describe("What to set in the model's entry in the config."),
  confirmed: z.boolean().optional().describe("Whether it worked with those changes."),
});

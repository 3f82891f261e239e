import { z } from "zod";
import { modelSlug } from "./model-slugs.js";
import { count, filePath } from "./values.js";

const LOCAL_TOKEN_BUDGET = 20_000_000;
const REMOTE_TOKEN_BUDGET = 10_000_000;

const common = {
  description: z.string().max(500).optional(),
  context_window: count.optional(),
  max_agents: count.default(4),
};

const endpoint = z
  .url({ protocol: /^https?$/, error: "must be an http or https URL" })
  .transform((url) => url.replace(/\/+$/, ""));

const remote = {
  ...common,
  token_budget: count.default(REMOTE_TOKEN_BUDGET),
  model_name: z.string().min(1).transform(modelSlug),
  api_key_env: z
    .string()
    .regex(/^[A-Za-z_]\w*$/, "must be the name of an environment variable, not the key itself")
    .optional(),
  api_key_file: filePath.optional(),
};

const anthropic = z.strictObject({
  backend: z.literal("anthropic"),
  ...remote,
  endpoint: endpoint.default("https://api.anthropic.com"),
});

const openai = z.strictObject({
  backend: z.literal("openai"),
  ...remote,
  endpoint,
  protocol: z.enum(["chat", "responses"]).default("chat"),
});

const script = z.strictObject({
  backend: z.literal("script"),
  ...common,
  token_budget: count.default(LOCAL_TOKEN_BUDGET),
  script: filePath,
});

const backends = [anthropic, openai, script] as const;

export const modelSchema = z.discriminatedUnion(
  "backend",
  backends,
  `must be one of: ${backends.map((backend) => backend.shape.backend.value).join(", ")}`,
);
export type ModelConfig = z.output<typeof modelSchema>;

export type WireProtocol = "messages" | "chat" | "responses";

/** The protocols that a model's backend speaks itself. */
export function protocolsOf(model: ModelConfig): WireProtocol[] {
  switch (model.backend) {
    case "anthropic":
      return ["messages"];
    case "openai":
      return [model.protocol];
    case "script":
      return ["messages", "chat", "responses"];
  }
}

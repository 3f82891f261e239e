import { z } from "zod";
import {
  dailyCapSchema,
  dropParamsSchema,
  extraBodySchema,
  headersSchema,
  priceSchema,
  variableName,
} from "./model-settings.js";
import { modelSlug } from "./model-slugs.js";
import { count, filePath } from "./values.js";

const LOCAL_TOKEN_BUDGET = 20_000_000;
const REMOTE_TOKEN_BUDGET = 10_000_000;

const common = {
  description: z.string().max(500).optional(),
  context_window: count.optional(),
  max_agents: count.default(4),
  // Responses refuses a lower limit.
  max_output_tokens: count.min(16).optional(),
  price: priceSchema.optional(),
  daily_cap: dailyCapSchema.optional(),
};

const endpoint = z
  .url({ protocol: /^https?$/, error: "must be an http or https URL" })
  .transform((url) => url.replace(/\/+$/, ""));

const remote = {
  ...common,
  token_budget: count.default(REMOTE_TOKEN_BUDGET),
  model_name: z.string().min(1).transform(modelSlug),
  api_key_env: variableName.optional(),
  api_key_file: filePath.optional(),
  vision: z.boolean().optional(),
  headers: headersSchema.optional(),
  drop_params: dropParamsSchema.optional(),
  extra_body: extraBodySchema.optional(),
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
  token_param: z.enum(["max_tokens", "max_completion_tokens"]).optional(),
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

export type RemoteModel = Extract<ModelConfig, { backend: "anthropic" | "openai" }>;

export function isRemote(model: ModelConfig): model is RemoteModel {
  return model.backend === "anthropic" || model.backend === "openai";
}

/** Whether a limit in dollars would say nothing about this model. A local one with no price is free. */
export function lacksPrice(model: ModelConfig): boolean {
  return isRemote(model) && !model.price;
}

/** The environment variables that hold a model's credentials. */
export function secretVariables(model: ModelConfig): string[] {
  if (!isRemote(model)) return [];
  const ofHeaders = Object.values(model.headers ?? {}).flatMap((value) => (typeof value === "string" ? [] : value.env));
  return model.api_key_env ? [model.api_key_env, ...ofHeaders] : ofHeaders;
}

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

import { z } from "zod";
import { ollamaSettings, vllmSettings } from "./local-models.js";
import {
  dailyCapSchema,
  dropParamsSchema,
  extraBodySchema,
  headersSchema,
  priceSchema,
  variableNameSchema,
} from "./model-settings.js";
import { filePathSchema, positiveIntSchema } from "./value-schemas.js";

const IRREGULAR = new Map([
  ["claude sonnet 4.6 (thinking)", "claude-sonnet-4-6"],
  ["claude opus 4.6 (thinking)", "claude-opus-4-6-thinking"],
]);

/** The slug of a name as Antigravity displays it, such as `Gemini 3.1 Pro (High)`. Any other name stays as it is. */
export function displayNameToModelSlug(name: string): string {
  const shown = name.trim().toLowerCase().replace(/\s+/g, " ");
  const [, family, tier] = /^((?:gemini|gpt-oss) [\w. -]+) \((low|medium|high)\)$/.exec(shown) ?? [];
  return IRREGULAR.get(shown) ?? (family ? `${family} ${tier}`.replaceAll(" ", "-") : name);
}

const LOCAL_TOKEN_BUDGET = 20_000_000;
const REMOTE_TOKEN_BUDGET = 10_000_000;

const common = {
  description: z.string().max(500).optional(),
  context_window: positiveIntSchema.optional(),
  max_agents: positiveIntSchema.default(4),
  // OpenAI's Responses API refuses a lower limit.
  max_output_tokens: positiveIntSchema.min(16).optional(),
  price: priceSchema.optional(),
  daily_cap: dailyCapSchema.optional(),
};

const endpoint = z
  .url({ protocol: /^https?$/, error: "must be an http or https URL" })
  .transform((url) => url.replace(/\/+$/, ""));

const remote = {
  ...common,
  token_budget: positiveIntSchema.default(REMOTE_TOKEN_BUDGET),
  model_name: z.string().min(1).transform(displayNameToModelSlug),
  api_key_env: variableNameSchema.optional(),
  api_key_file: filePathSchema.optional(),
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
  token_budget: positiveIntSchema.default(LOCAL_TOKEN_BUDGET),
  script: filePathSchema,
});

const local = {
  ...common,
  token_budget: positiveIntSchema.default(LOCAL_TOKEN_BUDGET),
  vision: z.boolean().optional(),
};

const vllm = z.strictObject({ backend: z.literal("vllm"), ...local, ...vllmSettings });

const ollama = z.strictObject({
  backend: z.literal("ollama"),
  ...local,
  ...ollamaSettings,
  // People copy the address that they gave an OpenAI client.
  endpoint: endpoint.transform((url) => url.replace(/\/v1$/, "")).default("http://127.0.0.1:11434"),
});

const backends = [anthropic, openai, vllm, ollama, script] as const;

export const modelSchema = z.discriminatedUnion(
  "backend",
  backends,
  `must be one of: ${backends.map((backend) => backend.shape.backend.value).join(", ")}`,
);
export type ModelConfig = z.output<typeof modelSchema>;

export type RemoteModel = Extract<ModelConfig, { backend: "anthropic" | "openai" }>;

export function isRemoteModel(model: ModelConfig): model is RemoteModel {
  return model.backend === "anthropic" || model.backend === "openai";
}

export type VllmModel = Extract<ModelConfig, { backend: "vllm" }>;
export type OllamaModel = Extract<ModelConfig, { backend: "ollama" }>;
export type LocalModel = VllmModel | OllamaModel;

/** Whether agentbox loads and unloads this model. */
export function isLocalModel(model: ModelConfig): model is LocalModel {
  return model.backend === "vllm" || model.backend === "ollama";
}

/** The GPUs that a model runs on: all of `devices`, which may be none, or any `count` of the host's. */
export function gpusWanted(model: LocalModel): { devices: number[] } | { count: number } {
  return model.backend === "vllm" && model.gpu_count ? { count: model.gpu_count } : { devices: model.gpus ?? [0] };
}

/** The same text for every model of one Ollama server, however its address is spelt. */
export function ollamaServerUrl({ endpoint }: OllamaModel): string {
  return new URL(endpoint).href.replace(/\/\/(localhost|0\.0\.0\.0|\[::1\])(?=[:/])/, "//127.0.0.1").replace(/\/$/, "");
}

/** Whether this model's cost is unknown. A local model with no price counts as free. */
export function lacksPrice(model: ModelConfig): boolean {
  return isRemoteModel(model) && !model.price;
}

/** The environment variables that hold a model's credentials. */
export function secretVariables(model: ModelConfig): string[] {
  if (!isRemoteModel(model)) return [];
  const ofHeaders = Object.values(model.headers ?? {}).flatMap((value) => (typeof value === "string" ? [] : value.env));
  return model.api_key_env ? [model.api_key_env, ...ofHeaders] : ofHeaders;
}

export type WireProtocol = "messages" | "chat" | "responses";

/** The protocols that a model's backend speaks itself. */
export function nativeProtocols(model: ModelConfig): WireProtocol[] {
  switch (model.backend) {
    case "anthropic":
      return ["messages"];
    case "openai":
    case "vllm":
      return [model.protocol];
    case "ollama":
      return ["chat"];
    case "script":
      return ["messages", "chat", "responses"];
  }
}

import { z } from "zod";
import { gpuIndexesSchema } from "../contract/internal/server-container-api.js";
import { costLimitSchema } from "../contract/public/token-usage.js";
import { applyProviderPreset } from "./apply-provider-preset.js";
import { priceSchema } from "./price.js";
import { PROVIDER_NAMES } from "./providers.js";
import { EFFORTS } from "./reasoning-efforts.js";
import {
  containerModelExtraBodySchema,
  dropParamsSchema,
  extraBodySchema,
  ollamaDropParamsSchema,
  ollamaExtraBodySchema,
} from "./request-body-overrides.js";
import {
  byteSizeSchema,
  descriptionSchema,
  durationMsSchema,
  filePathSchema,
  positiveIntSchema,
} from "./value-schemas.js";

export const dailyCapSchema = z.strictObject({
  tokens: positiveIntSchema.optional(),
  cost_usd: costLimitSchema.optional(),
});
export type DailyCap = z.output<typeof dailyCapSchema>;

const variableNameSchema = z
  .string()
  .regex(/^[A-Za-z_]\w*$/, "must be the name of an environment variable, not the key itself");

const TRANSPORT_HEADER =
  /^(host|connection|keep-alive|upgrade|expect|te|(content|transfer|proxy)-.*|accept-encoding)$/i;

const headerValue = z.union(
  [z.string().regex(/^[ -~]+$/, "must be one line of ASCII text"), z.strictObject({ env: variableNameSchema })],
  "must be one line of ASCII text, or { env: NAME }",
);

const headersSchema = z.record(z.string(), headerValue).superRefine((headers, context) => {
  for (const name of Object.keys(headers)) {
    if (/^[\w-]+$/.test(name) && !TRANSPORT_HEADER.test(name)) continue;
    context.addIssue({ code: "custom", path: [name], message: "is not a header that can be set" });
  }
});

const timeouts = { load_timeout: durationMsSchema.prefault("30m"), idle_timeout: durationMsSchema.prefault("30m") };

const scalar = z.union([z.string(), z.number(), z.boolean()], "must be text or a number").transform(String);

/** vLLM takes `_` for `-` in a flag's name. */
const RESERVED_FLAGS: [RegExp, string][] = [
  [/^--(uds|host|port|api[-_]key)(=|$)/, "vLLM listens on a socket that only the gateway uses"],
  [/^--served[-_]model[-_]name(=|$)/, "set served_name instead"],
  [/^--max[-_]model[-_]len(=|$)/, "set context_window instead"],
];

/** So does llama-server. */
const RESERVED_LLAMA_FLAGS: [RegExp, string][] = [
  [/^--(host|port|api[-_]key([-_]file)?|api[-_]prefix)(=|$)/, "it listens on a socket that only the gateway uses"],
  [/^(-m|--model|-hfr?|--hf[-_]repo)(=|$)/, "set model_file or hub_model instead"],
  [/^(-a|--alias)(=|$)/, "the model is served under its name in the config"],
  [/^(-c|--ctx[-_]size)(=|$)/, "set context_window instead"],
  [/^(-np|--parallel)(=|$)/, "set max_agents instead"],
  [/^(-kvu|--kv[-_]unified)(=|$)/, "each slot must have a whole context_window of its own"],
];

function serverArgumentsSchema(reserved: [RegExp, string][]): z.ZodType<string[]> {
  const argument = scalar.superRefine((text, context) => {
    const reason = reserved.find(([flag]) => flag.test(text))?.[1];
    if (reason) context.addIssue({ code: "custom", message: `cannot be ${text.split("=")[0]}: ${reason}` });
  });
  return z.array(argument).default([]);
}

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
  description: descriptionSchema.optional(),
  context_window: positiveIntSchema.optional(),
  max_agents: positiveIntSchema.default(4),
  // OpenAI's Responses API refuses a lower limit.
  max_output_tokens: positiveIntSchema.min(16).optional(),
  price: priceSchema.optional(),
  daily_cap: dailyCapSchema.optional(),
  /** When absent, `mendsReplies` decides. */
  mend: z.boolean().optional(),
};

const endpoint = z
  .url({ protocol: /^https?$/, error: "must be an http or https URL" })
  .transform((url) => url.replace(/\/+$/, ""));

/** For a model whose name does not tell what it accepts. */
const identity = {
  base_model: z
    .string()
    .regex(/^\w[\w.:/@-]*$/, "must be a model's name, such as gpt-5.5")
    .optional(),
  reasoning_efforts: z.array(z.enum(EFFORTS, `must be one of: ${EFFORTS.join(", ")}`)).optional(),
};

const remote = {
  provider: z.enum(PROVIDER_NAMES).optional(),
  ...common,
  token_budget: positiveIntSchema.default(REMOTE_TOKEN_BUDGET),
  model_name: z.string().min(1).transform(displayNameToModelSlug),
  ...identity,
  api_key_env: variableNameSchema.optional(),
  api_key_file: filePathSchema.optional(),
  /** The operator's word that the server is their own, so that it may see `local_only` code. */
  local: z.boolean().optional(),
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

const imageNameSchema = (example: string): z.ZodString =>
  z.string().regex(/^\w[\w.:/@-]*$/, `must be an image's name, such as ${example}`);

/** For a model whose server the launcher runs in a container. */
const container = {
  ...local,
  ...identity,
  drop_params: dropParamsSchema.optional(),
  extra_body: containerModelExtraBodySchema.optional(),
  entrypoint: z.array(z.string()).min(1).optional(),
  env: z.record(variableNameSchema, scalar).default({}),
  gpus: gpuIndexesSchema.optional(),
  gpu_count: positiveIntSchema.max(64).optional(),
  /** `env` only names the GPUs in a variable, for an engine whose default runtime is NVIDIA's. */
  gpu_driver: z.enum(["nvidia", "cdi", "env"]).default("nvidia"),
  memory: byteSizeSchema.optional(),
  /** When absent, `bridge` on an engine that has one and `none` on any other. */
  network: z.enum(["bridge", "host", "none"]).optional(),
  hub_token_file: filePathSchema.optional(),
  protocol: z.enum(["chat", "responses", "messages"]).default("chat"),
  ...timeouts,
};

const vllm = z.strictObject({
  backend: z.literal("vllm"),
  ...container,
  image: imageNameSchema("vllm/vllm-openai"),
  args: serverArgumentsSchema(RESERVED_FLAGS),
  /** The model's name in the config, when absent. */
  served_name: z
    .string()
    .regex(/^\w[\w.:/-]*$/, "must be a name without spaces")
    .optional(),
  shm_size: byteSizeSchema.prefault("16GiB"),
  /** Weights on the host, in place of a model's name in `args`. */
  model_dir: filePathSchema.optional(),
  /** What happens to it when another model needs its GPUs. */
  swap: z.enum(["stop", "sleep"]).default("stop"),
});

const LLAMA_CPP_IMAGE = "ghcr.io/ggml-org/llama.cpp:server";

const llamaCpp = z.strictObject({
  backend: z.literal("llama_cpp"),
  ...container,
  /** The makers' image, when absent. */
  image: imageNameSchema(LLAMA_CPP_IMAGE).optional(),
  args: serverArgumentsSchema(RESERVED_LLAMA_FLAGS),
  /** Exactly one of these two is set. */
  model_file: filePathSchema.optional(),
  hub_model: z
    .string()
    .regex(/^\w[\w.-]*\/\w[\w.-]*(:\w[\w.-]*)?$/, "must be a name on the hub, such as ggml-org/Qwen3-4B-GGUF:Q4_K_M")
    .optional(),
  context_window: positiveIntSchema.default(32_768),
});

/** Ollama sends a model whose name ends like this to its makers' servers. */
const CLOUD_MODEL = /[:-]cloud$/i;

const ollama = z.strictObject({
  backend: z.literal("ollama"),
  ...local,
  ollama_model: z
    .string()
    .regex(/^\w[\w.:/-]*$/, "must be a model's name, such as qwen3:8b")
    .refine((name) => !CLOUD_MODEL.test(name), "is a cloud model, which would take the code off this machine"),
  drop_params: ollamaDropParamsSchema.optional(),
  extra_body: ollamaExtraBodySchema.optional(),
  context_window: positiveIntSchema.default(32_768),
  /** Empty for a server that runs on the CPU. */
  gpus: gpuIndexesSchema.prefault([0]),
  ...timeouts,
  // People copy the address that they gave an OpenAI client.
  endpoint: endpoint.transform((url) => url.replace(/\/v1$/, "")).default("http://127.0.0.1:11434"),
});

const backends = [anthropic, openai, vllm, ollama, llamaCpp, script] as const;

export const modelSchema = z.preprocess(
  applyProviderPreset,
  z.discriminatedUnion(
    "backend",
    backends,
    `must be one of: ${backends.map((backend) => backend.shape.backend.value).join(", ")}`,
  ),
);
export type ModelConfig = z.output<typeof modelSchema>;

export type RemoteModel = Extract<ModelConfig, { backend: "anthropic" | "openai" }>;

export function isRemoteModel(model: ModelConfig): model is RemoteModel {
  return model.backend === "anthropic" || model.backend === "openai";
}

/** The maker's name for a model, as far as the config tells. */
export function baseModelName(model: ModelConfig): string | undefined {
  const stated = "base_model" in model ? model.base_model : undefined;
  return stated ?? (isRemoteModel(model) ? model.model_name : undefined);
}

export type VllmModel = Extract<ModelConfig, { backend: "vllm" }>;
export type OllamaModel = Extract<ModelConfig, { backend: "ollama" }>;
export type LlamaCppModel = Extract<ModelConfig, { backend: "llama_cpp" }>;
export type ContainerModel = VllmModel | LlamaCppModel;
export type LocalModel = ContainerModel | OllamaModel;

/** Whether the launcher runs this model's server, in a container. */
export function isContainerModel(model: ModelConfig | undefined): model is ContainerModel {
  return model?.backend === "vllm" || model?.backend === "llama_cpp";
}

export function sleepsWhenSwapped(model: ModelConfig | undefined): boolean {
  return model?.backend === "vllm" && model.swap === "sleep";
}

export function modelServerImage(model: ContainerModel): string {
  return model.image ?? (model.gpus?.length === 0 ? LLAMA_CPP_IMAGE : `${LLAMA_CPP_IMAGE}-cuda`);
}

/** How a message begins that is about a model's container. */
export function describeModelServer(name: string, model: ModelConfig | undefined): string {
  const program = model?.backend === "llama_cpp" ? "llama.cpp" : "vLLM";
  return `The ${program} server of ${name}`;
}

/** Whether agentbox loads and unloads this model. */
export function isLocalModel(model: ModelConfig): model is LocalModel {
  return isContainerModel(model) || model.backend === "ollama";
}

/** Whether `local_only` code may be sent to this model. */
export function maySeeLocalOnlyCode(model: ModelConfig): boolean {
  return !isRemoteModel(model) || model.local === true;
}

/** Whether the gateway mends this model's slips. By default it does wherever open models are served. */
export function mendsReplies(model: ModelConfig): boolean {
  return model.mend ?? (isLocalModel(model) || (model.backend === "openai" && model.protocol === "chat"));
}

/** The GPUs that a model runs on: all of `devices`, which may be none, or any `count` of the host's. */
export function requiredGpus(model: LocalModel): { devices: number[] } | { count: number } {
  return isContainerModel(model) && model.gpu_count ? { count: model.gpu_count } : { devices: model.gpus ?? [0] };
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
export function modelSecretEnvNames(model: ModelConfig): string[] {
  if (!isRemoteModel(model)) return [];
  const ofHeaders = Object.values(model.headers ?? {}).flatMap((value) => (typeof value === "string" ? [] : value.env));
  return model.api_key_env ? [model.api_key_env, ...ofHeaders] : ofHeaders;
}

export type WireProtocol = "messages" | "chat" | "responses";

/** The protocols that a model's backend speaks itself. */
export function nativeProtocols(model: ModelConfig): WireProtocol[] {
  if (model.backend === "script") return ["messages", "chat", "responses"];
  if (model.backend === "anthropic") return ["messages"];
  return model.backend === "ollama" ? ["chat"] : [model.protocol];
}

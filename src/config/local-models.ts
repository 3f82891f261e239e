import { z } from "zod";
import { devicesSchema } from "../contract/internal/model-server-api.js";
import { variableNameSchema } from "./model-settings.js";
import { byteSizeSchema, durationMsSchema, filePathSchema, positiveIntSchema } from "./value-schemas.js";

const timeouts = { load_timeout: durationMsSchema.prefault("30m"), idle_timeout: durationMsSchema.prefault("30m") };

const scalar = z.union([z.string(), z.number(), z.boolean()], "must be text or a number").transform(String);

/** vLLM takes `_` for `-` in a flag's name. */
const RESERVED_FLAGS: [RegExp, string][] = [
  [/^--(uds|host|port|api[-_]key)(=|$)/, "vLLM listens on a socket that only the gateway uses"],
  [/^--served[-_]model[-_]name(=|$)/, "set served_name instead"],
  [/^--max[-_]model[-_]len(=|$)/, "set context_window instead"],
];

const vllmArgument = scalar.superRefine((argument, context) => {
  const reason = RESERVED_FLAGS.find(([flag]) => flag.test(argument))?.[1];
  if (reason) context.addIssue({ code: "custom", message: `cannot be ${argument.split("=")[0]}: ${reason}` });
});

export const vllmSettings = {
  image: z.string().regex(/^\w[\w.:/@-]*$/, "must be an image's name, such as vllm/vllm-openai"),
  entrypoint: z.array(z.string()).min(1).optional(),
  args: z.array(vllmArgument).default([]),
  env: z.record(variableNameSchema, scalar).default({}),
  /** The model's name in the config, when absent. */
  served_name: z
    .string()
    .regex(/^\w[\w.:/-]*$/, "must be a name without spaces")
    .optional(),
  gpus: devicesSchema.optional(),
  gpu_count: positiveIntSchema.max(64).optional(),
  /** `env` only names the GPUs in a variable, for an engine whose default runtime is NVIDIA's. */
  gpu_driver: z.enum(["nvidia", "cdi", "env"]).default("nvidia"),
  shm_size: byteSizeSchema.prefault("16GiB"),
  memory: byteSizeSchema.optional(),
  /** When absent, `bridge` on an engine that has one and `none` on any other. */
  network: z.enum(["bridge", "host", "none"]).optional(),
  hub_token_file: filePathSchema.optional(),
  protocol: z.enum(["chat", "responses", "messages"]).default("chat"),
  ...timeouts,
};

/** Ollama sends a model whose name ends like this to its makers' servers. */
const CLOUD_MODEL = /[:-]cloud$/i;

export const ollamaSettings = {
  ollama_model: z
    .string()
    .regex(/^\w[\w.:/-]*$/, "must be a model's name, such as qwen3:8b")
    .refine((name) => !CLOUD_MODEL.test(name), "is a cloud model, which would take the code off this machine"),
  context_window: positiveIntSchema.default(32_768),
  /** Empty for a server that runs on the CPU. */
  gpus: devicesSchema.prefault([0]),
  ...timeouts,
};

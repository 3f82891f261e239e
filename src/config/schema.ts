import { z } from "zod";
import { configEntryNameSchema } from "../contract/identifiers.js";
import { gpuIndexesSchema } from "../contract/internal/server-container-api.js";
import { httpSchema } from "./http-schema.js";
import { imageDigestsSchema, imageRegistrySchema } from "./image-registry.js";
import { imageSchema } from "./image-schema.js";
import { kubernetesSchema } from "./kubernetes.js";
import { dailyCapSchema, modelSchema } from "./models.js";
import { remotesSchema } from "./remotes.js";
import { servicesSchema } from "./sandbox-services.js";
import { setupSchema } from "./setup-and-registries.js";
import { reposRootListSchema, reposRootSchema, uidOrGidSchema, usersSchema } from "./users-and-roots.js";
import {
  absolutePathSchema,
  byteSizeSchema,
  descriptionSchema,
  durationMsSchema,
  positiveIntSchema,
} from "./value-schemas.js";

const agentSchema = z.strictObject({
  description: descriptionSchema.optional(),
  command: z.array(z.string()).min(1).optional(),
  image: z.string().min(1).optional(),
  binary: absolutePathSchema.optional(),
  version: z
    .string("must be a version such as 1.2.3")
    .regex(/^\d+\.\d+\.\d+(-[\w.]+)?$/, "must be a version such as 1.2.3")
    .optional(),
});

const sandboxSchema = z.strictObject({
  runtime: z.string().min(1).optional(),
  memory: byteSizeSchema.prefault("8GiB"),
  /** Lowered to what the engine has. */
  cpus: z.number().positive().default(4),
  pids: positiveIntSchema.default(4096),
  tmp_size: byteSizeSchema.prefault("2GiB"),
});

/** Durations are in milliseconds and sizes in bytes once parsed. */
const limitsSchema = z.strictObject({
  prompt: byteSizeSchema.prefault("10MiB"),
  timeout: durationMsSchema.prefault("30m"),
  max_timeout: durationMsSchema.prefault("4h"),
  check_timeout: durationMsSchema.prefault("15m"),
  publish_timeout: durationMsSchema.prefault("5m"),
  no_progress: durationMsSchema.prefault("10m"),
  kill_grace: durationMsSchema.prefault("10s"),
  max_turns: positiveIntSchema.default(60),
  max_checks: positiveIntSchema.default(4),
  max_agents: positiveIntSchema.default(32),
  max_wait: durationMsSchema.prefault("1h"),
  foreign_gpu_memory: byteSizeSchema.prefault("2GiB"),
  model_request: byteSizeSchema.prefault("32MiB"),
  json_depth: positiveIntSchema.default(200),
  /** Without this and `retry_window`, a remote model's outage is waited out. */
  model_retries: z.int().min(0).max(100).optional(),
  retry_delay: durationMsSchema.prefault("500ms"),
  retry_window: durationMsSchema.optional(),
  escalate_after: durationMsSchema.prefault("2m"),
  /** Applies to each user separately. */
  daily_cap: dailyCapSchema.optional(),
  event_line: byteSizeSchema.prefault("1MiB"),
  event_stream: byteSizeSchema.prefault("50MiB"),
  unparseable: byteSizeSchema.prefault("5MiB"),
  stderr: byteSizeSchema.prefault("1MiB"),
  collected_file: byteSizeSchema.prefault("50MiB"),
  workspace_growth: byteSizeSchema.prefault("10GiB"),
  repository_cache: byteSizeSchema.prefault("10GiB"),
  upload: byteSizeSchema.prefault("2GiB"),
  upload_timeout: durationMsSchema.prefault("1h"),
  max_transfers: positiveIntSchema.default(4),
  mirror: byteSizeSchema.prefault("10GiB"),
  free_space: byteSizeSchema.prefault("2GiB"),
  retention: durationMsSchema.prefault("30d"),
  log_file: byteSizeSchema.prefault("64MiB"),
  result_chars: z.int().min(8000).default(45_000),
  output_page: byteSizeSchema.prefault("24KiB"),
});
export type Limits = z.output<typeof limitsSchema>;

/** The config file as written. `loadConfig` fills in what depends on the host. */
export const configFileSchema = z.strictObject({
  data_dir: absolutePathSchema.optional(),
  repos_root: reposRootListSchema(reposRootSchema).optional(),
  /** Where a `python_env` and its interpreter may lie, besides `repos_root`. */
  python_env_roots: z.array(reposRootSchema).default([]),
  owner: z.strictObject({ uid: uidOrGidSchema, gid: uidOrGidSchema }).optional(),
  /** For several users. It replaces `owner` and `repos_root`. */
  users: usersSchema.optional(),
  /** Keeps the code that the owner, or any of `users`, uploads from remote models. */
  local_only_uploads: z.boolean().default(false),
  remotes: remotesSchema.default({}),
  http: httpSchema.prefault({}),
  default_model: z.string().optional(),
  models: z
    .record(configEntryNameSchema, modelSchema)
    .refine((models) => Object.keys(models).length > 0, "must name a model"),
  agents: z.record(configEntryNameSchema, agentSchema).default({}),
  /** What `gpu_count` chooses from. When absent, all that `nvidia-smi` shows. */
  gpus: gpuIndexesSchema.optional(),
  skills_dir: absolutePathSchema.optional(),
  images: z.record(configEntryNameSchema, imageSchema).default({}),
  /** With this, the images in `image_digests` are pulled instead of built. */
  image_registry: imageRegistrySchema.optional(),
  image_digests: imageDigestsSchema.default({}),
  services: servicesSchema.default({}),
  setup: setupSchema.prefault({}),
  executor: z.enum(["docker", "kubernetes"]).default("docker"),
  kubernetes: kubernetesSchema.prefault({}),
  sandbox: sandboxSchema.prefault({}),
  limits: limitsSchema.prefault({}),
});
export type ConfigFile = z.output<typeof configFileSchema>;

type Filled = "data_dir" | "owner" | "default_model";

/** A checked config with every default applied and every path absolute. */
export type Config = Omit<ConfigFile, Filled | "repos_root"> & { [K in Filled]-?: NonNullable<ConfigFile[K]> } & {
  file: string;
  /** The owner's roots. Each of `users` has their own. */
  repos_root: string[];
  /** The roots that the file marks `local_only`. They stay marked when a variable overrides `repos_root`. */
  local_only: string[];
  /** The prefixes of the remotes that are marked `local_only`, and of those that a reload removed while they were. */
  local_only_urls: string[];
  /** Models that a reload removed. They stay in `models` for their existing tasks, and take no new ones. */
  retired_models?: string[];
  /** Users that a reload removed. Their tasks keep running, but their tokens stop working. */
  retired_users?: ConfigFile["users"];
};

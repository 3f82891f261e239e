import { z } from "zod";
import { configEntryNameSchema } from "../identifiers.js";

/** GPUs by the index that `nvidia-smi` gives them. */
export const gpuIndexesSchema = z
  .array(z.int().min(0).max(63))
  .refine((devices) => new Set(devices).size === devices.length, "must not name a GPU twice")
  .transform((devices) => [...devices].sort((a, b) => a - b));

const done = z.object({});
const modelRef = z.strictObject({ model: configEntryNameSchema });

const serverContainerStatusSchema = z.object({
  model: z.string(),
  gpus: z.array(z.number()),
  /** `running` does not mean ready. The gateway's `check_model` says whether it is. */
  state: z.enum(["pulling", "running", "exited"]),
  /** One line about the image pull. */
  progress: z.string().optional(),
  /** It runs with settings that the config no longer has, so `start_backend` would replace it. */
  outdated: z.boolean().optional(),
  /** It was started with `swap: sleep`. The gateway's `vllm_is_asleep` says whether it sleeps now. */
  sleeps: z.boolean().optional(),
  exit_code: z.number().optional(),
  /** The end of an exited container's log, bounded and without the hub token. Untrusted. */
  log_tail: z.string().optional(),
});
export type ServerContainerStatus = z.output<typeof serverContainerStatusSchema>;

/** The memory figures are absent for a card that shares the host's memory. */
const gpuSchema = z.object({ index: z.number(), total_mib: z.number().optional(), used_mib: z.number().optional() });
export type Gpu = z.output<typeof gpuSchema>;

/** The launcher's calls for the containers of vLLM and llama.cpp. A model has at most one. */
export const serverContainerApi = {
  /**
   * Pulls the image if it is missing, and answers once the container runs. One that runs with the same settings and
   * GPUs is adopted; any other, an exited one too, is replaced. Fails as `backend_unavailable` with the cause, also
   * when `stop_backend` ends it.
   */
  start_backend: { request: modelRef.extend({ gpus: gpuIndexesSchema }), response: done },
  /** Ends a pull too, and answers once the container is gone. The model need not be in the config any more. */
  stop_backend: { request: modelRef, response: done },
  /** The end of a container's log, as `log_tail` has it. Empty if there is no container. */
  read_backend_log: { request: modelRef, response: z.object({ log_tail: z.string() }) },
  /** An exited container stays listed until it is stopped or started again. */
  list_backends: {
    request: z.strictObject({}),
    response: z.object({ backends: z.array(serverContainerStatusSchema) }),
  },
  /** From `nvidia-smi`. Empty where that is missing or fails. */
  read_gpus: { request: z.strictObject({}), response: z.object({ gpus: z.array(gpuSchema) }) },
} as const;

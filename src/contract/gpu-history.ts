import { z } from "zod";
import { duration } from "./requests.js";

export const MAX_GPU_SPANS = 2000;

const gpuSpanSchema = z.object({
  gpus: z.array(z.number()),
  state: z.enum(["loading", "working", "idle", "unloading"]),
  models: z.array(z.string()).describe("One, unless tasks on several models of an Ollama server ran side by side."),
  users: z.array(z.string()).describe("Whose tasks held a lease. Only an admin sees others than themselves."),
  from: z.string(),
  to: z.string(),
  ongoing: z.boolean(),
});
export type GpuSpan = z.output<typeof gpuSpanSchema>;

const gpuHistorySchema = z.object({
  from: z.string(),
  to: z.string(),
  gpus: z.array(z.number()).describe("Those that the config or a span names."),
  spans: z.array(gpuSpanSchema).describe("Oldest first, and cut to the period."),
  truncated: z.boolean().describe(`Only the newest ${MAX_GPU_SPANS} spans are given.`),
});
export type GpuHistory = z.output<typeof gpuHistorySchema>;

export const gpuHistoryApi = {
  gpu_history: {
    summary: "List which model held each GPU over time, and whether it was loading, working or idle.",
    request: z.strictObject({ period: duration.optional().describe("How far back, e.g. 7d (24h)") }),
    response: gpuHistorySchema,
  },
} as const;

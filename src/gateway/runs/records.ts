import { z } from "zod";
import { gatewayApi } from "../../contract/gateway-api.js";
import { usageSchema } from "../../contract/usage.js";

const grantSchema = z.object(gatewayApi.open_run.request.shape);
/** What the server allows a run. */
export type Grant = z.output<typeof grantSchema>;

/** One line of `requests.jsonl`. It holds no content. */
const requestLineSchema = z.object({
  ts: z.iso.datetime(),
  run: z.string(),
  model: z.string(),
  /** Absent when the agent got no answer. */
  status: z.number().optional(),
  outcome: z.enum(["ok", "refused", "failed", "cancelled", "interrupted"]),
  kind: z.string().optional(),
  latency_ms: z.number().optional(),
  ...usageSchema.shape,
  /** Present when the budget lowered it. */
  output_limit: z.number().optional(),
  removed: z.record(z.string(), z.number()).optional(),
});
export type RequestLine = z.output<typeof requestLineSchema>;

/** One line of an invocation's journal. */
export const recordSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("open"), grant: grantSchema }),
  z.object({ type: z.literal("close"), run: z.string() }),
  z.object({
    type: z.literal("reserve"),
    id: z.number(),
    run: z.string(),
    at: z.number(),
    claim: z.object({ input: z.number(), output: z.number() }),
  }),
  z.object({
    type: z.literal("settle"),
    /** The reservation, which a refused request does not have. */
    id: z.number().optional(),
    line: requestLineSchema,
    problem: gatewayApi.read_meter.response.shape.problem,
  }),
]);
export type JournalRecord = z.output<typeof recordSchema>;
export type Reservation = Extract<JournalRecord, { type: "reserve" }>;
export type Settlement = Extract<JournalRecord, { type: "settle" }>;

import { join } from "node:path";
import { z } from "zod";
import type { DataDirLayout } from "../../config/data-dir-layout.js";
import { spenderNameSchema } from "../../contract/identifiers.js";
import { gatewayApi, replyEndingSchema } from "../../contract/internal/gateway-api.js";
import { modelRequestLineSchema } from "../../contract/public/model-request-log-line.js";

export const JOURNAL_SUFFIX = ".jsonl";

export function journalPath(layout: DataDirLayout, invocation: string): string {
  return join(layout.privateDir("gateway"), invocation + JOURNAL_SUFFIX);
}

const grantSchema = z.object({ ...gatewayApi.open_run.request.shape, user: spenderNameSchema });
/** What the server allows a run. */
export type RunGrant = z.output<typeof grantSchema>;

/** One line of `requests.jsonl`. It holds no content. */
const requestLineSchema = modelRequestLineSchema.extend({
  ts: z.iso.datetime(),
  /** What the upstream counted beyond the budget, and is left out of the charge. */
  overrun: z.object({ tokens: z.number(), cost_usd: z.number() }).optional(),
  /** Present when it was lowered. */
  output_limit: z.number().optional(),
  removed: z.record(z.string(), z.number()).optional(),
  ending: replyEndingSchema.optional(),
  /** Set when the request left the model no choice of tools, as one for a title or a summary does. */
  side: z.literal(true).optional(),
  /** Set when the server said that none of the prompt was cached, which differs from its saying nothing. */
  cache_reported: z.literal(true).optional(),
  /** The part of its latency in which it waited for an outage to end. */
  waited_ms: z.number().optional(),
});
export type RequestLogLine = z.output<typeof requestLineSchema>;

/** One line of an invocation's journal. */
export const journalRecordSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("open"), grant: grantSchema }),
  z.object({ type: z.literal("close"), run: z.string() }),
  /** Another batch has taken the invocation over, so its spending counts there too. */
  z.object({ type: z.literal("join"), batch: z.string() }),
  z.object({
    type: z.literal("reserve"),
    id: z.number(),
    run: z.string(),
    at: z.number(),
    claim: z.object({ input: z.number(), output: z.number() }),
    /** The most that each token may cost, if the model has a price. */
    rates: z.object({ input: z.number(), output: z.number() }).optional(),
  }),
  /** Gives back the reservation of a try that was refused, so that the request holds none while it waits. */
  z.object({ type: z.literal("release"), id: z.number() }),
  z.object({
    type: z.literal("settle"),
    /** The reservation, which a refused request does not have. */
    id: z.number().optional(),
    line: requestLineSchema,
    problem: gatewayApi.read_meter.response.shape.problem,
  }),
]);
export type JournalRecord = z.output<typeof journalRecordSchema>;
export type ReservationRecord = Extract<JournalRecord, { type: "reserve" }>;
export type ChargeRecord = Extract<JournalRecord, { type: "settle" }>;

/** What an invocation spent on one model in one day. The cost is in billionths of a dollar. */
export const dailySpendSchema = z.object({
  day: z.string(),
  user: z.string(),
  model: z.string(),
  tokens: z.number(),
  cost: z.number(),
});
export type DailySpend = z.output<typeof dailySpendSchema>;

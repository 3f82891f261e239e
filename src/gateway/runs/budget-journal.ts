import { closeSync, fstatSync, ftruncateSync, openSync, readFileSync, truncateSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { z } from "zod";
import type { DataDirLayout } from "../../config/data-dir-layout.js";
import { spenderNameSchema } from "../../contract/identifiers.js";
import { gatewayApi, replyEndingSchema } from "../../contract/internal/gateway-api.js";
import { modelRequestLineSchema } from "../../contract/public/model-request-log-line.js";
import { errnoCode } from "../../util/errors.js";
import { syncInBackground } from "../../util/files.js";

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

/**
 * A file of JSON lines that only ever holds whole ones. A line survives `kill -9` once it is written, and a
 * power cut once `sync` has resolved.
 */
export class JsonLinesFile {
  readonly path: string;
  #backlog = "";
  #folderSynced = false;

  constructor(path: string) {
    this.path = path;
  }

  /** Reads the lines, and cuts off a torn last one so that the next starts cleanly. */
  recover(): string[] {
    let data: Buffer;
    try {
      data = readFileSync(this.path);
    } catch (error) {
      if (errnoCode(error) === "ENOENT") return [];
      throw error;
    }
    const end = data.lastIndexOf("\n") + 1;
    if (end < data.length) truncateSync(this.path, end);
    return data.toString("utf8", 0, end).split("\n").slice(0, -1);
  }

  /** Writes the line at once, or throws and leaves the file as it was. Call it before the action that it records. */
  append(value: object): void {
    this.#write(`${JSON.stringify(value)}\n`);
  }

  /** Buffers the line until a `flush` or `append` succeeds. Use it to record what has already happened. */
  queue(value: object): void {
    this.#backlog += `${JSON.stringify(value)}\n`;
  }

  flush(): void {
    if (this.#backlog) this.#write("");
  }

  /** Makes the lines written so far durable, and the first time also the file's entry in its folder. */
  async sync(): Promise<void> {
    await Promise.all([syncInBackground(this.path), this.#folderSynced || syncInBackground(dirname(this.path))]);
    this.#folderSynced = true;
  }

  #write(line: string): void {
    const fd = openSync(this.path, "a", 0o600);
    const { size } = fstatSync(fd);
    try {
      writeFileSync(fd, this.#backlog + line);
      this.#backlog = "";
    } catch (error) {
      if (fstatSync(fd).size > size) ftruncateSync(fd, size);
      throw error;
    } finally {
      closeSync(fd);
    }
  }
}

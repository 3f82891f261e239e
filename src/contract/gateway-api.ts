import { z } from "zod";
import { costLimitSchema } from "./config/model-settings.js";
import { FAILURE_KINDS } from "./errors.js";
import { invocationIdSchema, runIdSchema, userNameSchema } from "./names.js";
import { usageSchema } from "./usage.js";

const done = z.object({});
const runRef = z.strictObject({ invocation: invocationIdSchema, run: runIdSchema });

/** Why a run's model request was refused or failed. */
const problemSchema = z.object({
  kind: z.enum(FAILURE_KINDS),
  /** Our own sentence, which says what to do. */
  message: z.string(),
  /** The upstream's words, bounded and with keys removed. Untrusted. */
  detail: z.string().optional(),
});
export type GatewayProblem = z.output<typeof problemSchema>;

const meterSchema = z.object({
  /** This run's share of its invocation's budget. */
  usage: usageSchema,
  in_flight: z.number(),
  /** When a model request last began or ended, in epoch milliseconds. */
  last_request_at: z.number().optional(),
  /** A spent budget or daily cap stays here; any other problem is cleared by a later request that succeeds. */
  problem: problemSchema.optional(),
});
export type Meter = z.output<typeof meterSchema>;

/** What the server asks of the gateway. Every call is safe to repeat, also across a restart of either side. */
export const gatewayApi = {
  /** Fails as `backend_unavailable` or `daily_cap`, naming the cause, when the model cannot serve a task. */
  check_model: {
    request: z.strictObject({
      model: z.string(),
      /** Whose task it is. Without one, the daily caps are not looked at. */
      user: userNameSchema.optional(),
      /** The least that the task's first prompt will take. */
      prompt_tokens: z.int().nonnegative().optional(),
    }),
    response: done,
  },
  /** Opens the run's socket. A repeat moves `expires_at` and keeps the meter. */
  open_run: {
    request: runRef.extend({
      user: userNameSchema,
      model: z.string(),
      token_sha256: z.string().regex(/^[0-9a-f]{64}$/),
      /** Shared by all runs of the invocation. */
      token_budget: z.int().positive(),
      /** Likewise. */
      max_cost_usd: costLimitSchema.optional(),
      /** How many replies the run may have, for an agent with no turn limit of its own. */
      max_turns: z.int().positive().optional(),
      /** Epoch milliseconds after which the token is refused. */
      expires_at: z.number(),
    }),
    response: done,
  },
  read_meter: { request: runRef, response: meterSchema },
  /** Cuts and settles what is in flight, and removes the socket with its folder. An unknown run has used nothing. */
  close_run: { request: runRef, response: meterSchema },
  /** The invocations that have a journal. */
  list_invocations: { request: z.strictObject({}), response: z.object({ invocations: z.array(invocationIdSchema) }) },
  /** Drops the journal, once the server has stored the usage. */
  forget_invocation: { request: z.strictObject({ invocation: invocationIdSchema }), response: done },
} as const;
export type GatewayApi = typeof gatewayApi;

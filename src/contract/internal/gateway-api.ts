import { z } from "zod";
import { FAILURE_KINDS, FAILURE_REASONS } from "../errors.js";
import {
  batchIdSchema,
  configEntryNameSchema,
  invocationIdSchema,
  runIdSchema,
  spenderNameSchema,
  userNameSchema,
} from "../identifiers.js";
import { modelServerStatsSchema } from "../public/model-server-stats.js";
import { mendCountsSchema } from "../public/reply-mend-counts.js";
import { costLimitSchema, usageSchema } from "../public/token-usage.js";
import { diagnosticsSchema } from "./diagnostics.js";
import { forgeApi } from "./forge-api.js";
import { gitProxyApi } from "./git-remote-api.js";
import { MAX_REFUSED_HOSTS, refusedHostNameSchema } from "./host-rules.js";
import { modelProbeResultSchema } from "./model-probe-result.js";

const done = z.object({});
const runRef = z.strictObject({ invocation: invocationIdSchema, run: runIdSchema });

/** Why a run's model request was refused or failed. */
const problemSchema = z.object({
  kind: z.enum(FAILURE_KINDS),
  /** The gateway's explanation, which says what to do. */
  message: z.string(),
  reason: z.enum(FAILURE_REASONS).optional(),
  /** The upstream's own message, shortened and with keys removed. Untrusted. */
  detail: z.string().optional(),
});
export type GatewayProblem = z.output<typeof problemSchema>;

/** How a model's reply ended. Only `answer` and `calls` are normal ends. */
export const replyEndingSchema = z.enum([
  "answer",
  /** It asks for tools. */
  "calls",
  /** It has no call, and its text ends by announcing one. Only a model whose replies are mended has this ending. */
  "stopped_early",
  /** Its text plainly attempts a call that cannot be mended. Only such a model has this ending too. */
  "call_as_text",
  /** It has no call, and no text besides white space and reasoning. */
  "empty",
  /** It reached the output limit that the agent or the config set. */
  "length",
  /** It reached an output limit that the task's budget, a daily cap or one of its batch's ceilings had lowered. */
  "budget",
  "daily_cap",
  "batch_token_budget",
  "batch_max_cost_usd",
  /** A content filter or a refusal stopped it. */
  "filter",
  /** Its last call lacks a name or whole arguments. */
  "broken_call",
  /** The server paused it, gave no reason or an unknown one, or announced a call that it did not send. */
  "unknown",
  /** The stream or the connection failed before the end. */
  "broken",
]);
export type ReplyEnding = z.output<typeof replyEndingSchema>;

/** A time in which a model's server refuses requests or cannot be reached. */
export const outageSchema = z.object({
  /** In epoch milliseconds. */
  since: z.number(),
  /** The gateway's words, which follow "The server", as in "is overloaded (status 529)". */
  symptom: z.string(),
  /** The upstream's own message. Untrusted. */
  detail: z.string().optional(),
});
export type Outage = z.output<typeof outageSchema>;

const outageIfAny = z.object({ outage: outageSchema.optional() });

const meterSchema = z.object({
  /** This run's share of its invocation's budget. */
  usage: usageSchema,
  serving: modelServerStatsSchema.optional(),
  in_flight: z.number(),
  /** When a model request last began or ended, in epoch milliseconds. */
  last_request_at: z.number().optional(),
  /** A spent budget, a daily cap or a loop stays here; any other problem is cleared by a later request that succeeds. */
  problem: problemSchema.optional(),
  /** How the conversation's latest reply ended. Replies to side requests, such as for a title, do not count. */
  last_reply: replyEndingSchema.optional(),
  /** Present while a request waits for an outage to end. Its `since` is when that request began to wait. */
  waiting: outageSchema.optional(),
  /** How long the requests that have ended waited for outages. */
  waited_ms: z.number().optional(),
  mends: mendCountsSchema.optional(),
  /** Whether the model was still in a loop at its latest request, after it had been warned. */
  repeating: z.boolean().optional(),
});
export type RunUsageAndStatus = z.output<typeof meterSchema>;

/** A batch with its ceilings as they are now. Each call that has one replaces the ceilings that the gateway knew. */
export const batchCeilingsSchema = z.strictObject({
  id: batchIdSchema,
  batch_token_budget: z.int().positive().optional(),
  batch_max_cost_usd: costLimitSchema.optional(),
});
export type BatchCeilings = z.output<typeof batchCeilingsSchema>;
export type BatchCeilingName = Exclude<keyof BatchCeilings, "id">;

const modelRef = z.strictObject({ model: z.string() });
const containerRef = z.strictObject({ model: configEntryNameSchema });

/** What the server asks of the gateway. Every call is safe to repeat, also across a restart of either side. */
export const gatewayApi = {
  ...gitProxyApi,
  /**
   * Fails as `backend_unavailable` or `daily_cap`, naming the cause, when the model cannot serve a task. For vLLM it is
   * one health check. For Ollama it pulls, sets the window and loads, which may take up to `load_timeout`; calls for
   * one model share that work. A task, which is a call with a `user`, is told of an outage instead of failing in one.
   */
  check_model: {
    request: z.strictObject({
      model: z.string(),
      /** The task's user. Without one, the daily caps are not checked. */
      user: userNameSchema.optional(),
      /** The minimum size of the task's first prompt. */
      prompt_tokens: z.int().nonnegative().optional(),
    }),
    response: outageIfAny,
  },
  /** Whether an outage goes on. If no request waits to find that out, it sends a small one of its own when one is due. */
  check_outage: { request: modelRef, response: outageIfAny },
  /** The part of `check_model` that looks at the daily caps, which needs no model to be loaded. */
  check_daily_caps: {
    request: modelRef.extend({ user: userNameSchema, prompt_tokens: z.int().nonnegative() }),
    response: done,
  },
  /** Fails as `budget_exhausted` if a ceiling has stopped one of the batch's tasks, or cannot cover a first prompt. */
  check_batch: {
    request: modelRef.extend({ batch: batchCeilingsSchema, prompt_tokens: z.int().nonnegative() }),
    response: done,
  },
  /** Applies changed ceilings to the runs that are already open: the batch's own, and those of `invocations`. */
  limit_batch: {
    request: z.strictObject({ batch: batchCeilingsSchema, invocations: z.array(invocationIdSchema).optional() }),
    response: done,
  },
  /** The batches whose spending is on record. */
  list_batches: { request: z.strictObject({}), response: z.object({ batches: z.array(batchIdSchema) }) },
  /** Drops that record, once the server has forgotten the batch. */
  forget_batch: { request: z.strictObject({ id: batchIdSchema }), response: done },
  /** What a `check_model` that is under way is doing, such as a pull's progress. */
  model_progress: { request: modelRef, response: z.object({ message: z.string().optional() }) },
  /** For `agentbox doctor`. Loads nothing and costs nothing. */
  examine_model: { request: modelRef, response: diagnosticsSchema },
  /** For `agentbox doctor`: whether it has the login of each private registry. */
  examine_registries: { request: z.strictObject({}), response: diagnosticsSchema },
  /** For `agentbox doctor`: whether it has the token of each remote. */
  examine_remotes: { request: z.strictObject({}), response: diagnosticsSchema },
  /** Sends a few small requests, which count towards `user`'s daily cap. A local model must be loaded first. */
  probe_model: { request: modelRef.extend({ user: spenderNameSchema }), response: modelProbeResultSchema },
  /** What is in memory on this model's Ollama server. One that refuses connections has nothing loaded. */
  ollama_loaded: {
    request: modelRef,
    response: z.object({
      /** `name` is Ollama's. `ours` says that the config names it, as `model`. */
      loaded: z.array(z.object({ name: z.string(), ours: z.boolean(), model: z.string().optional() })),
    }),
  },
  /**
   * Unloads our models from this model's Ollama server, or `all` that it has loaded, or with `only` this model alone.
   * It ends their pulls and loads too, and answers once the server confirms that they are gone.
   */
  ollama_unload: { request: modelRef.extend({ all: z.boolean(), only: z.boolean().optional() }), response: done },
  /** Absent if the container does not say. In this call and the next two, the model need not be in the config. */
  vllm_is_asleep: { request: containerRef, response: z.object({ asleep: z.boolean().optional() }) },
  /** Moves the weights to host memory. Fails as `backend_unavailable`, and has no time limit of its own. */
  vllm_sleep: { request: containerRef, response: done },
  /** Wakes it if it sleeps, and has it write a few tokens. It fails in the same way. */
  vllm_wake: { request: containerRef, response: done },
  /** Opens the run's socket. A repeat moves `expires_at` and keeps the meter. */
  open_run: {
    request: runRef.extend({
      user: userNameSchema,
      model: z.string(),
      token_sha256: z.string().regex(/^[0-9a-f]{64}$/),
      /** Shared by all runs of the invocation. */
      token_budget: z.int().positive(),
      /** Also shared by all runs of the invocation. */
      max_cost_usd: costLimitSchema.optional(),
      /** The batches that the invocation spends from. One with no ceiling counts too, since it may get one. */
      batches: z.array(batchCeilingsSchema).optional(),
      /** How many replies the run may have, for an agent with no turn limit of its own. */
      max_turns: z.int().positive().optional(),
      /** Gives the agent each reply only once it has ended, so that any unfinished one can be asked for again. */
      hold_replies: z.boolean().optional(),
      /** The agent itself goes on after a reply that reached the output limit, so the gateway does not ask again. */
      recovers_from_length: z.boolean().optional(),
      /** Leaves the oldest images and PDFs out of a request that is too large, instead of refusing it. */
      drop_old_media: z.boolean().optional(),
      /** Epoch milliseconds after which the token is refused. */
      expires_at: z.number(),
    }),
    response: done,
  },
  read_meter: { request: runRef, response: meterSchema },
  /** Aborts and charges the requests in flight, and removes the socket with its folder. An unknown run reports zero. */
  close_run: { request: runRef, response: meterSchema },
  /** Serves the set-up proxy where the run's model socket would be. A repeat renews it; `open_run` closes it. */
  open_proxy: {
    /** `user` decides which private registries it logs in to. Without one, only those that are open to all. */
    request: z.strictObject({ run: runIdSchema, user: userNameSchema.optional() }),
    response: done,
  },
  /** Closes its connections and removes the socket with its folder. The refused hosts come from a repository's code. */
  close_proxy: {
    request: z.strictObject({ run: runIdSchema }),
    response: z.object({
      refused_hosts: z.array(refusedHostNameSchema).max(MAX_REFUSED_HOSTS),
      /** Why a private registry could not be used, such as a refused login. Whole sentences, in the gateway's words. */
      registry_problems: z.array(z.string()).max(MAX_REFUSED_HOSTS).default([]),
    }),
  },
  /** The runs whose proxy is open. One that was not renewed for well over `setup.timeout` is closed first. */
  list_proxies: { request: z.strictObject({}), response: z.object({ runs: z.array(runIdSchema) }) },
  /** The invocations that have a journal. */
  list_invocations: { request: z.strictObject({}), response: z.object({ invocations: z.array(invocationIdSchema) }) },
  /** Drops the journal, once the server has stored the usage. */
  forget_invocation: { request: z.strictObject({ invocation: invocationIdSchema }), response: done },
  ...forgeApi,
} as const;
export type GatewayApi = typeof gatewayApi;

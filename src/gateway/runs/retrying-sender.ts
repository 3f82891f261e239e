import { setTimeout as sleep } from "node:timers/promises";
import type { Outage } from "../../contract/internal/gateway-api.js";
import type { GatewayError } from "../gateway-error.js";
import type { TranslatedRequest } from "../protocols/translation/request-translator.js";
import { waitTooLongError } from "../upstreams/errors.js";
import type { ModelHealth } from "../upstreams/model-health.js";
import {
  backOffDelayMs,
  boundedRetryPolicy,
  isFreeToRetry,
  nextRetryDelayMs,
  type RetryLimits,
  retryAfterDelayMs,
} from "../upstreams/send-with-retries.js";
import type { AgentResponder } from "./agent-responder.js";
import {
  MeteredSender,
  type ModelSocketContext,
  type ReplyBodyOrError,
  type RequestTryProgress,
} from "./metered-sender.js";

/** After this many internal errors in a row, a request is sent again only once the server has answered a ping. */
const ERRORS_BEFORE_PING = 3;
/** A request that has failed this often in a row, the last times straight after such an answer, is itself the cause. */
const MAX_ERRORS = ERRORS_BEFORE_PING + 2;

const REFUSED_WITHIN_MS = 15_000;

/** The error of a try that cost nothing, and of which the agent has seen nothing. */
function refusalOf(reply: ReplyBodyOrError, { stream, usage }: RequestTryProgress): GatewayError | undefined {
  return "error" in reply && isFreeToRetry(reply.error) && !stream && usage.total_tokens === 0
    ? reply.error
    : undefined;
}

/** Sends a run's request until the server takes it. While it waits, it holds no reservation. */
export class RetryingSender {
  readonly #context: ModelSocketContext;
  readonly #limits: RetryLimits;
  readonly #sender: MeteredSender;
  /** The requests that wait, oldest first. */
  readonly #waits = new Map<RequestTryProgress, Outage>();
  /** Those of them whose latest try has gone so long without a refusal that the model is probably at work. */
  readonly #probablyTaken = new Set<RequestTryProgress>();

  constructor(context: ModelSocketContext, limits: RetryLimits) {
    this.#context = context;
    this.#limits = limits;
    this.#sender = new MeteredSender(context);
  }

  /** Throws if the budget refuses, or if the agent leaves during a wait. */
  async send(
    request: TranslatedRequest,
    responder: AgentResponder,
    progress: RequestTryProgress,
    reminder?: string,
  ): Promise<ReplyBodyOrError> {
    const { health } = this.#context;
    const presumeTaken = (): void => {
      this.#probablyTaken.add(progress);
      health?.refused.delete(progress);
      this.#showOldestWait();
    };
    const sendOnce = (onOutput: () => void): Promise<ReplyBodyOrError> => {
      const timer = this.#waits.has(progress) ? setTimeout(presumeTaken, REFUSED_WITHIN_MS) : undefined;
      return this.#sender.send(request, responder, progress, { reminder, onOutput }).finally(() => clearTimeout(timer));
    };
    try {
      return await (health
        ? this.#waitOutOutages(health, sendOnce, progress, responder.signal)
        : this.#retryWithinLimits(sendOnce, progress, responder.signal));
    } finally {
      if (responder.signal.aborted && !this.#probablyTaken.has(progress))
        progress.leftDuring = this.#waits.get(progress);
      this.#endWait(progress);
    }
  }

  async #retryWithinLimits(
    sendOnce: (onOutput: () => void) => Promise<ReplyBodyOrError>,
    progress: RequestTryProgress,
    signal: AbortSignal,
  ): Promise<ReplyBodyOrError> {
    const policy = boundedRetryPolicy(this.#limits);
    for (let waitedMs = 0; ; progress.retries++) {
      const reply = await sendOnce(() => this.#endWait(progress));
      const refusal = refusalOf(reply, progress);
      if (!refusal) return reply;
      const state = { retries: progress.retries, waitedMs, askedMs: retryAfterDelayMs(refusal) };
      const delayMs = nextRetryDelayMs(policy, state, Math.random());
      if (delayMs === undefined) return reply;
      waitedMs += delayMs;
      await this.#pause(refusal, delayMs, progress, signal);
    }
  }

  async #waitOutOutages(
    health: ModelHealth,
    sendOnce: (onOutput: () => void) => Promise<ReplyBodyOrError>,
    progress: RequestTryProgress,
    signal: AbortSignal,
  ): Promise<ReplyBodyOrError> {
    const { grant } = this.#context.run;
    for (let errors = 0; ; ) {
      const { outage, askedToWaitUntil = 0 } = health;
      if (outage && askedToWaitUntil > grant.expires_at) {
        return { error: waitTooLongError(grant.model, outage, askedToWaitUntil - Date.now()) };
      }
      if (outage) this.#noteWait(progress, outage);
      const admission = await health.admit(signal);
      if (errors >= ERRORS_BEFORE_PING && !(await health.ping())) continue;
      const sentAt = Date.now();
      const answered = (): void => {
        admission.answered();
        this.#endWait(progress, sentAt);
      };
      const reply = await sendOnce(answered);
      // What fails after the agent has left says nothing about the server.
      if (signal.aborted) return reply;
      if (!("error" in reply && health.noteFailure(reply.error))) answered();
      const refusal = refusalOf(reply, progress);
      errors = refusal?.details.outage?.mayBeTheRequest ? errors + 1 : 0;
      if (!refusal || errors >= MAX_ERRORS) return reply;
      const askedMs = retryAfterDelayMs(refusal);
      if (health.outage && Date.now() + askedMs > grant.expires_at) {
        return { error: waitTooLongError(grant.model, health.outage, askedMs) };
      }
      // The request has a pause of its own too, since a rate limit may go on refusing it while smaller ones pass.
      const delayMs = backOffDelayMs(this.#limits.retry_delay, progress.retries, askedMs, 0);
      await this.#pause(refusal, delayMs, progress, signal);
      progress.retries++;
    }
  }

  async #pause(
    { details }: GatewayError,
    delayMs: number,
    progress: RequestTryProgress,
    signal: AbortSignal,
  ): Promise<void> {
    if (progress.reservation) this.#context.account.release(progress.reservation);
    progress.reservation = undefined;
    if (details.outage) this.#noteWait(progress, { symptom: details.outage.symptom, detail: details.problem?.detail });
    await sleep(delayMs, undefined, { signal });
  }

  #noteWait(progress: RequestTryProgress, { symptom, detail }: Omit<Outage, "since">): void {
    this.#waits.set(progress, { since: this.#waits.get(progress)?.since ?? Date.now(), symptom, detail });
    this.#probablyTaken.delete(progress);
    this.#context.health?.refused.add(progress);
    this.#showOldestWait();
  }

  #endWait(progress: RequestTryProgress, at = Date.now()): void {
    const outage = this.#waits.get(progress);
    if (!outage) return;
    progress.waitedMs = (progress.waitedMs ?? 0) + Math.max(0, at - outage.since);
    this.#waits.delete(progress);
    this.#context.health?.refused.delete(progress);
    this.#probablyTaken.delete(progress);
    this.#showOldestWait();
  }

  #showOldestWait(): void {
    this.#context.run.meter.waiting = [...this.#waits].find(([progress]) => !this.#probablyTaken.has(progress))?.[1];
  }
}

import { setTimeout as sleep } from "node:timers/promises";
import type { Limits } from "../../config/schema.js";
import { backoffMs, retry } from "../../util/retry.js";
import { GatewayError } from "../gateway-error.js";
import { httpStatusError } from "./errors.js";
import { MAX_ERROR_BODY_BYTES, readRedactedReply } from "./reply-body.js";
import type { Upstream, UpstreamReply, UpstreamRequest } from "./upstream-interface.js";

const LONGEST_BACK_OFF_MS = 30_000;

type RetryPolicy = Pick<Limits, "model_retries" | "retry_delay" | "retry_window">;

/** What the request log records about sending a request. */
export interface SendAttemptStats {
  /** The fields that `drop_params` took out. */
  dropped: string[];
  retries: number;
  /** Every attempt so far was rejected, so there is nothing to pay. */
  unbilled: boolean;
}

/** The wait before the next try, or undefined to give up. `jitter` is from 0 to 1. */
export function nextRetryDelayMs(
  policy: RetryPolicy,
  { retries, waitedMs, askedMs = 0 }: { retries: number; waitedMs: number; askedMs?: number | undefined },
  jitter: number,
): number | undefined {
  const baseMs = backoffMs(retries + 1, policy.retry_delay, LONGEST_BACK_OFF_MS);
  // Without jitter, tasks that were refused together would retry together.
  const delayMs = Math.max(askedMs, baseMs) + (baseMs * jitter) / 2;
  return retries < policy.model_retries && waitedMs + delayMs <= policy.retry_window ? delayMs : undefined;
}

/** Gives a reply with status 200. A failure is retried only if it is temporary and cannot have been billed. */
export function sendWithRetries(
  upstream: Upstream,
  call: UpstreamRequest,
  policy: RetryPolicy,
  attempts: SendAttemptStats,
): Promise<UpstreamReply> {
  let [tries, waitedMs] = [0, 0];
  const send = async (): Promise<UpstreamReply> => {
    attempts.retries = tries++;
    attempts.unbilled = false;
    const reply = await upstream.send(call);
    if (reply.status === 200) return reply;
    attempts.unbilled = true;
    throw httpStatusError(upstream.name, reply, await readRedactedReply(reply, MAX_ERROR_BODY_BYTES));
  };
  const delayMs = (error: unknown): number | undefined => {
    if (!(error instanceof GatewayError && error.details.retry) || error.details.billable) return undefined;
    attempts.unbilled = true;
    const askedMs = Number(error.details.retryAfter ?? 0) * 1000;
    const delay = nextRetryDelayMs(policy, { retries: attempts.retries, waitedMs, askedMs }, Math.random());
    waitedMs += delay ?? 0;
    return delay;
  };
  // Only the wait takes the signal: a failure that comes as the agent leaves must still be marked as free.
  return retry(send, { delayMs, wait: (ms) => sleep(ms, undefined, { signal: call.signal }) });
}

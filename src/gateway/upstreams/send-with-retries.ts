import type { Limits } from "../../config/schema.js";
import { backoffMs } from "../../util/retry.js";
import { GatewayError } from "../gateway-error.js";
import { httpStatusError } from "./errors.js";
import { MAX_ERROR_BODY_BYTES, readRedactedReply } from "./reply-body.js";
import type { Upstream, UpstreamReply, UpstreamRequest } from "./upstream-interface.js";

const LONGEST_BACK_OFF_MS = 30_000;
export const DEFAULT_MODEL_RETRIES = 4;
const USUAL_WINDOW_MS = 120_000;

export type RetryLimits = Pick<Limits, "model_retries" | "retry_delay" | "retry_window">;
type RetryPolicy = { [Key in keyof RetryLimits]-?: number };

/** For a request that does not wait out an outage. A window alone allows as many tries as fit in it. */
export function boundedRetryPolicy({ model_retries, retry_delay, retry_window }: RetryLimits): RetryPolicy {
  const usualRetries = retry_window === undefined ? DEFAULT_MODEL_RETRIES : Number.POSITIVE_INFINITY;
  return { model_retries: model_retries ?? usualRetries, retry_delay, retry_window: retry_window ?? USUAL_WINDOW_MS };
}

/** Whether a request failed for a reason that may pass, and cannot have been billed. */
export function isFreeToRetry(error: unknown): error is GatewayError {
  return error instanceof GatewayError && error.details.retry === true && !error.details.billable;
}

/** How long the server asked us to wait. */
export function retryAfterDelayMs({ details }: GatewayError): number {
  return Number(details.retryAfter ?? 0) * 1000;
}

/** What the request log records about sending a request. */
export interface SendAttemptStats {
  /** The fields that `drop_params` took out. */
  dropped: string[];
  retries: number;
  /** Every attempt so far was rejected, so there is nothing to pay. */
  unbilled: boolean;
}

/** The wait after this many retries. `jitter` is from 0 to 1. */
export function backOffDelayMs(firstMs: number, retries: number, askedMs: number, jitter: number): number {
  const baseMs = backoffMs(retries + 1, firstMs, LONGEST_BACK_OFF_MS);
  // Without jitter, tasks that were refused together would retry together.
  return Math.max(askedMs, baseMs) + (baseMs * jitter) / 2;
}

/** The wait before the next try, or undefined to give up. */
export function nextRetryDelayMs(
  policy: RetryPolicy,
  { retries, waitedMs, askedMs = 0 }: { retries: number; waitedMs: number; askedMs?: number | undefined },
  jitter: number,
): number | undefined {
  const delayMs = backOffDelayMs(policy.retry_delay, retries, askedMs, jitter);
  return retries < policy.model_retries && waitedMs + delayMs <= policy.retry_window ? delayMs : undefined;
}

/** Gives a reply with status 200, or throws a `GatewayError`. */
export async function sendOnce(
  upstream: Pick<Upstream, "name" | "send">,
  call: UpstreamRequest,
  attempts: SendAttemptStats,
): Promise<UpstreamReply> {
  attempts.unbilled = false;
  const reply = await upstream.send(call);
  attempts.dropped.push(...(reply.dropped ?? []));
  if (reply.status === 200) return reply;
  attempts.unbilled = true;
  throw httpStatusError(upstream.name, reply, await readRedactedReply(reply, MAX_ERROR_BODY_BYTES));
}

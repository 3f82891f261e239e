import { setTimeout as sleep } from "node:timers/promises";
import type { Limits } from "../../config/schema.js";
import { Fault } from "../fault.js";
import type { Backend, UpstreamCall, UpstreamReply } from "./backend.js";
import { statusFault } from "./faults.js";
import { MAX_ERROR_BYTES, replyText } from "./reply-body.js";

const LONGEST_BACK_OFF_MS = 30_000;

export type RetryPolicy = Pick<Limits, "model_retries" | "retry_delay" | "retry_window">;

/** How the sending of one request goes. */
export interface Attempts {
  retries: number;
  /** Every attempt so far was turned away, so there is nothing to pay. */
  turnedAway: boolean;
}

/** The wait before the next try, or undefined to give up. `jitter` is from 0 to 1. */
export function nextDelayMs(
  policy: RetryPolicy,
  { retries, waitedMs, askedMs = 0 }: { retries: number; waitedMs: number; askedMs?: number | undefined },
  jitter: number,
): number | undefined {
  const backOffMs = Math.min(policy.retry_delay * 2 ** retries, LONGEST_BACK_OFF_MS);
  // Spread out, or the tasks that were refused together would come back together.
  const delayMs = Math.max(askedMs, backOffMs) + (backOffMs * jitter) / 2;
  return retries < policy.model_retries && waitedMs + delayMs <= policy.retry_window ? delayMs : undefined;
}

async function attempt(backend: Backend, call: UpstreamCall, attempts: Attempts): Promise<UpstreamReply> {
  attempts.turnedAway = false;
  const reply = await backend.send(call);
  if (reply.status === 200) return reply;
  attempts.turnedAway = true;
  throw statusFault(backend.name, reply, await replyText(reply, MAX_ERROR_BYTES));
}

/** Gives a reply with status 200, trying again after whatever may pass and cannot have been billed. */
export async function sendPatiently(
  backend: Backend,
  call: UpstreamCall,
  policy: RetryPolicy,
  attempts: Attempts,
): Promise<UpstreamReply> {
  for (let waitedMs = 0; ; attempts.retries++) {
    try {
      return await attempt(backend, call, attempts);
    } catch (error) {
      if (!(error instanceof Fault && error.details.retry) || error.details.billable) throw error;
      attempts.turnedAway = true;
      const askedMs = Number(error.details.retryAfter ?? 0) * 1000;
      const delayMs = nextDelayMs(policy, { retries: attempts.retries, waitedMs, askedMs }, Math.random());
      if (delayMs === undefined) throw error;
      waitedMs += delayMs;
      await sleep(delayMs, undefined, { signal: call.signal });
    }
  }
}

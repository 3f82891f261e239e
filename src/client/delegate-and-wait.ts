import { setTimeout as sleep } from "node:timers/promises";
import { AgentboxError, hasCode } from "../contract/errors.js";
import type { DelegateRequest, WaitRequest } from "../contract/public/requests.js";
import type { Progress, Result } from "../contract/public/results.js";
import type { CallOptions } from "../rpc/client.js";
import { retry } from "../util/retry.js";
import { parseDurationMs } from "../util/units.js";
import type { ApiCaller } from "./operations.js";

const RETRY_MS = 250;

type ReconnectOptions = CallOptions & { reconnectMs: number };

/** Repeats a wait's calls while the daemon does not answer, for up to `reconnectMs` after it was last heard from. */
export class Reconnector {
  latestProgress: Progress | undefined;
  readonly #options: ReconnectOptions;
  readonly #deadline: number;
  #lostAt: number | undefined;

  constructor(options: ReconnectOptions, deadline: number, latestProgress?: Progress) {
    this.#options = options;
    this.#deadline = deadline;
    this.latestProgress = latestProgress;
  }

  /** Give this to each call, since progress shows that the daemon is back. */
  readonly onProgress = (progress: Progress): void => {
    this.#lostAt = undefined;
    this.latestProgress = progress;
    this.#options.onProgress?.(progress);
  };

  retry<T>(call: () => Promise<T>, giveUpMessage: string, mayRetry = (): boolean => true): Promise<T> {
    const { reconnectMs, signal, onProgress } = this.#options;
    const delayMs = (cause: unknown): number | undefined => {
      if (!hasCode(cause, "daemon_unavailable") || !mayRetry()) return undefined;
      if (this.latestProgress && this.#lostAt === undefined) {
        onProgress?.({ ...this.latestProgress, message: "agentbox does not answer; trying again." });
      }
      this.#lostAt ??= performance.now();
      if (performance.now() < Math.min(this.#lostAt + reconnectMs, this.#deadline)) return RETRY_MS;
      throw new AgentboxError("daemon_unavailable", giveUpMessage, { cause });
    };
    // An abort only cuts the pause short. `retry` then throws the signal's own reason, which callers expect.
    return retry(call, { delayMs, signal, wait: (ms) => sleep(ms, undefined, { signal }).catch(() => {}) });
  }
}

const DEFAULT_AGENT = "claude";
/** How long a start may continue after an abort. Its answer is the only way to learn the task's handle. */
const START_GRACE_MS = 5000;

export interface WaitContext extends CallOptions {
  send: ApiCaller;
  reconnectMs: number;
}

export function parseDeadline(wait: unknown): number {
  if (wait === undefined) return Number.POSITIVE_INFINITY;
  const ms = typeof wait === "string" || wait === 0 ? parseDurationMs(`${wait}`) : undefined;
  if (ms !== undefined) return performance.now() + ms;
  throw new AgentboxError("invalid_request", "wait must be a duration with a unit, such as 45s, 20m or 2h.");
}

export function formatTimeLeft(deadline: number): string | undefined {
  if (!Number.isFinite(deadline)) return undefined;
  return `${Math.max(0, Math.ceil(deadline - performance.now())) / 1000}s`;
}

function toProgress({ handle, invocation_id, phase }: Result, message: string): Progress {
  return { handle, invocation_id, phase, message };
}

/** Waits on one invocation. Tasks survive a restart of the daemon, so a lost connection is retried. */
function waitWithReconnect(
  known: Result,
  { deadline, condition }: { deadline: number } & Pick<WaitRequest, "condition">,
  context: WaitContext,
): Promise<Result> {
  const { handle, invocation_id } = known;
  const reconnector = new Reconnector(context, deadline, toProgress(known, ""));
  const options = { signal: context.signal, onProgress: reconnector.onProgress };
  return reconnector.retry(
    () => context.send("dispatch_wait", { invocation_id, condition, wait: formatTimeLeft(deadline) }, options),
    `agentbox stopped answering, but the task ${handle} is kept; once it is up again, run \`agentbox dispatch wait ${handle}\`.`,
  );
}

/** `dispatch_wait`. It first finds the invocation's id, so that a reconnect does not wait for a later follow-up. */
export async function waitForTask(request: WaitRequest, context: WaitContext): Promise<Result> {
  const deadline = parseDeadline(request.wait);
  const known = await context.send("dispatch_wait", { ...request, wait: "0" }, { signal: context.signal });
  if (known.condition_met || performance.now() >= deadline) return known;
  return waitWithReconnect(known, { deadline, condition: request.condition }, context);
}

async function start(request: Omit<DelegateRequest, "wait">, { send, signal }: WaitContext): Promise<Result> {
  const { task, agent = DEFAULT_AGENT, ...options } = request;
  if ("prompt" in options) throw new AgentboxError("invalid_request", "prompt is not a known key; use task.");
  signal?.throwIfAborted();
  const giveUp = new AbortController();
  const giveUpSoon = (): unknown => setTimeout(() => giveUp.abort(signal?.reason), START_GRACE_MS).unref();
  signal?.addEventListener("abort", giveUpSoon);
  try {
    return await send("dispatch_start", { ...options, agent, prompt: task }, { signal: giveUp.signal });
  } catch (cause) {
    if (!hasCode(cause, "invalid_request")) throw cause;
    throw new AgentboxError(cause.code, cause.message.replace(/^(The )?prompt\b/, "$1task"), { cause });
  } finally {
    signal?.removeEventListener("abort", giveUpSoon);
  }
}

/** `delegate_task` as a start and a wait, so that the first progress report already has the handle. */
export async function delegateTask({ wait, ...request }: DelegateRequest, context: WaitContext): Promise<Result> {
  const deadline = parseDeadline(wait);
  const started = await start(request, context);
  context.onProgress?.(toProgress(started, `Accepted, for ${started.agent} on ${started.model}.`));
  return waitWithReconnect(started, { deadline }, context);
}

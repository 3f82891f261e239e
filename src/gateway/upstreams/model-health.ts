import { z } from "zod";
import { type Outage, outageSchema } from "../../contract/internal/gateway-api.js";
import { GatewayError } from "../gateway-error.js";
import { backOffDelayMs, retryAfterDelayMs } from "./send-with-retries.js";

/** An outage that nobody has looked at for this long is forgotten, and so is a server's last answer. */
const REMEMBER_MS = 3_600_000;

/** Longer than any pause of our own, so the server has asked for it. */
const LONG_PAUSE_MS = 60_000;

export const outageStateSchema = outageSchema.extend({
  tries: z.number(),
  nextTryAt: z.number(),
  /** The last failure may have been billed, so the tries are pings and not a task's large requests. */
  pingsOnly: z.boolean(),
});
export type OutageState = z.output<typeof outageStateSchema>;

/** Permission to send one request. */
export interface SendPermit {
  /** Says that the server took the request, which ends the outage in which it was admitted. */
  answered(): void;
}

interface HealthOptions {
  firstDelayMs(): number;
  /** Sends the smallest request. Throws a `GatewayError` if it fails. */
  ping(): Promise<void>;
  /** Called after each failure, and with undefined when the outage ends. */
  onChange(outage: OutageState | undefined): void;
}

/**
 * Whether one model's server is in an outage, shared by all that use it. During one, requests wait here and are let
 * through one at a time, in turn and with a growing pause. The first that is answered lets all the others go.
 */
export class ModelHealth {
  /** The requests that are still being refused. A rate limit may pass a ping meanwhile, so none is sent for the queue. */
  readonly refused = new Set<object>();
  readonly #options: HealthOptions;
  /** Oldest first. */
  readonly #waiting = new Set<() => void>();
  #outage: OutageState | undefined;
  #answeredAt = Number.NEGATIVE_INFINITY;
  #timer: NodeJS.Timeout | undefined;
  #pinging: Promise<boolean> | undefined;

  constructor(options: HealthOptions, outage?: OutageState) {
    this.#options = options;
    this.#outage = outage;
  }

  get outage(): Outage | undefined {
    if (this.#outage && this.#waiting.size === 0 && Date.now() - this.#outage.nextTryAt > REMEMBER_MS) this.#end();
    return this.#outage && { since: this.#outage.since, symptom: this.#outage.symptom, detail: this.#outage.detail };
  }

  /** If it was, a failure to connect is an outage and not a wrong endpoint. */
  get wasReachableLately(): boolean {
    return Date.now() - this.#answeredAt < REMEMBER_MS;
  }

  /** The end of a long wait that the server has asked for. */
  get askedToWaitUntil(): number | undefined {
    const until = this.#outage?.nextTryAt ?? 0;
    return until - Date.now() > LONG_PAUSE_MS ? until : undefined;
  }

  /** Runs a request that does not wait its turn. Its success ends the outage, even within a wait that was asked for. */
  async tryOutOfTurn<T>(send: () => Promise<T>, succeeded: (result: T) => boolean): Promise<T> {
    const admission = this.#admission();
    const result = await send();
    if (succeeded(result)) admission.answered();
    return result;
  }

  noteReachable(): void {
    this.#answeredAt = Date.now();
  }

  /** Resolves once a request may be sent, which outside an outage is at once. */
  async admit(signal: AbortSignal): Promise<SendPermit> {
    signal.throwIfAborted();
    if (!this.outage) return this.#admission();
    return new Promise((resolve, reject) => {
      const leave = (): void => {
        this.#waiting.delete(go);
        this.#schedule();
        reject(signal.reason);
      };
      const go = (): void => {
        this.#waiting.delete(go);
        signal.removeEventListener("abort", leave);
        resolve(this.#admission());
      };
      signal.addEventListener("abort", leave, { once: true });
      this.#waiting.add(go);
      this.#schedule();
    });
  }

  /** Begins an outage or keeps it going, if the error is a sign of one. Returns whether it is. */
  noteFailure(error: unknown): boolean {
    if (!(error instanceof GatewayError && error.details.outage)) return false;
    const { outage, problem, billable = false } = error.details;
    const news = { symptom: outage.symptom, detail: problem?.detail, pingsOnly: billable };
    const now = Date.now();
    this.#outage ??= { ...news, since: now, tries: 0, nextTryAt: now + this.#delayMs(0) };
    Object.assign(this.#outage, news, { nextTryAt: Math.max(this.#outage.nextTryAt, now + retryAfterDelayMs(error)) });
    this.#options.onChange(this.#outage);
    this.#schedule();
    return true;
  }

  /** Whether the server takes the smallest request. An error that is no sign of an outage is an answer too. */
  ping(): Promise<boolean> {
    const admission = this.#admission();
    this.#pinging ??= this.#options
      .ping()
      .then(
        () => true,
        (error) => !this.noteFailure(error),
      )
      .then((answered) => {
        this.#pinging = undefined;
        if (answered) admission.answered();
        return answered;
      });
    return this.#pinging;
  }

  /** The outage, if it goes on. With no request waiting to find that out, a ping does when a try is due. */
  async check(): Promise<Outage | undefined> {
    if (this.outage && this.#waiting.size + this.refused.size === 0 && this.#takeTry()) void this.ping();
    await this.#pinging;
    const { outage, askedToWaitUntil: until } = this;
    if (!outage || !until) return outage;
    const time = new Date(until).toISOString().slice(0, 16).replace("T", " ");
    return { ...outage, symptom: `${outage.symptom} and asks for a wait until ${time} UTC` };
  }

  #admission(): SendPermit {
    const during = this.#outage;
    return {
      answered: (): void => {
        this.noteReachable();
        // A reply that began before the outage says nothing about it.
        if (during && during === this.#outage) this.#end();
      },
    };
  }

  #delayMs(tries: number): number {
    return backOffDelayMs(this.#options.firstDelayMs(), tries, 0, Math.random());
  }

  /** The pause runs from when a try is sent, so that one which hangs does not keep the others waiting. */
  #takeTry(): boolean {
    const outage = this.#outage;
    if (!outage || Date.now() < outage.nextTryAt) return false;
    outage.nextTryAt = Date.now() + this.#delayMs(++outage.tries);
    return true;
  }

  #schedule(): void {
    clearTimeout(this.#timer);
    const outage = this.#outage;
    const [first] = this.#waiting;
    if (!outage || !first) return;
    const letOneTry = (): void => {
      if (this.#takeTry()) void (outage.pingsOnly ? this.ping() : first());
      this.#schedule();
    };
    this.#timer = setTimeout(letOneTry, Math.max(0, outage.nextTryAt - Date.now()));
  }

  #end(): void {
    this.#outage = undefined;
    clearTimeout(this.#timer);
    this.#options.onChange(undefined);
    for (const go of this.#waiting) go();
  }
}

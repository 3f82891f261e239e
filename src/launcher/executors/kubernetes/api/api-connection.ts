import { setMaxListeners } from "node:events";
import type { IncomingMessage } from "node:http";
import { Agent, type RequestOptions, request } from "node:https";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { createSecureContext, type SecureContext } from "node:tls";
import type { KubeConfig } from "@kubernetes/client-node";
import { AgentboxError } from "../../../../contract/errors.js";
import { retry } from "../../../../util/retry.js";
import { Semaphore } from "../../../../util/semaphore.js";
import { clusterUnavailableError, connectionError, hasStatus, readApiError } from "./api-errors.js";
import { TIME_LIMITS, type TimeLimits } from "./time-limits.js";

const CALLS_AT_ONCE = 16;
const TRIES_WHEN_THROTTLED = 4;
/** Less than a load balancer lets a connection idle. */
const IDLE_CONNECTION_MS = 30_000;

export interface ApiCall {
  /** Completes "to …" in an error. */
  action: string;
  method: "GET" | "POST" | "DELETE";
  /** With its query. */
  path: string;
  body?: unknown;
}

/**
 * HTTP calls with the library's login. Its own clients have no time limit and open a TLS connection for each call, and
 * its watch drops both Retry-After and the reason of a refusal.
 */
export class KubernetesApiConnection {
  readonly limits: TimeLimits;
  readonly #kubeConfig: KubeConfig;
  readonly #pool = new Agent({ keepAlive: true, timeout: IDLE_CONNECTION_MS });
  readonly #calls = new Semaphore(CALLS_AT_ONCE);
  readonly #closing = new AbortController();
  #throttledUntil = 0;
  #tls: { pem: string; context: SecureContext } | undefined;

  constructor(kubeConfig: KubeConfig, limits: TimeLimits = TIME_LIMITS) {
    this.#kubeConfig = kubeConfig;
    this.limits = limits;
    setMaxListeners(0, this.closed);
  }

  get closed(): AbortSignal {
    return this.#closing.signal;
  }

  close(): void {
    this.#closing.abort(clusterUnavailableError("The connection to the Kubernetes API server has been closed."));
    this.#pool.destroy();
  }

  url(path: string): string {
    return `${this.#kubeConfig.getCurrentCluster()?.server.replace(/\/+$/, "")}${path}`;
  }

  /** Made anew for each connection, since tokens and certificates are rotated. */
  async connectionOptions(action: string): Promise<RequestOptions & { secureContext?: SecureContext }> {
    const options: RequestOptions = { headers: { "user-agent": "agentbox" } };
    await this.#kubeConfig.applyToHTTPSOptions(options).catch((cause) => {
      throw connectionError(action, cause);
    });
    if (this.#kubeConfig.getCurrentCluster()?.proxyUrl) return options;
    return { ...options, agent: this.#pool, secureContext: this.#secureContext(options) };
  }

  /** Shared while the certificates stay the same. Every exec has a connection, which would parse and hold its own. */
  #secureContext({ ca, cert, key }: RequestOptions): SecureContext {
    const pem = [ca, cert, key].join("\0");
    if (this.#tls?.pem !== pem) this.#tls = { pem, context: createSecureContext({ ca, cert, key }) };
    return this.#tls.context;
  }

  /** Repeats a step that gets a 429. Its Retry-After holds back every other step too. */
  unthrottled<T>(step: () => Promise<T>): Promise<T> {
    const stepInTurn = async (): Promise<T> => {
      while (Date.now() < this.#throttledUntil && !this.closed.aborted) {
        await sleep(this.#throttledUntil - Date.now(), undefined, { signal: this.closed }).catch(() => {});
      }
      this.closed.throwIfAborted();
      return step();
    };
    return retry(stepInTurn, {
      delayMs: (error, failures) => {
        if (!hasStatus(error, 429)) return undefined;
        this.#throttledUntil = Math.max(this.#throttledUntil, error.retryAt ?? 0);
        return failures < TRIES_WHEN_THROTTLED ? 0 : undefined;
      },
    });
  }

  /** Gives the reply's JSON. */
  call<T>(call: ApiCall): Promise<T> {
    return this.#calls.run(() => this.unthrottled(() => this.read(call, this.limits.callMs, json) as Promise<T>));
  }

  /** One try, at once. It fails if the server sends nothing for `silenceMs`. */
  async read<T>(call: ApiCall, silenceMs: number, consume: (response: IncomingMessage) => Promise<T>): Promise<T> {
    const { action, method, path, body } = call;
    const options = await this.connectionOptions(action);
    const text = body === undefined ? "" : JSON.stringify(body);
    // Node would send the body of a DELETE without a length.
    const content = { "content-type": "application/json", "content-length": Buffer.byteLength(text) };
    const headers = { ...options.headers, accept: "application/json", ...(text && content) };
    const outgoing = request(this.url(path), { ...options, method, headers, signal: this.closed });
    let silence: Error | undefined;
    const timer = setTimeout(() => {
      silence = new Error(`it sent nothing for ${silenceMs / 1000} s`);
      outgoing.destroy(silence);
    }, silenceMs);
    try {
      const response = await new Promise<IncomingMessage>((resolve, reject) => {
        outgoing.on("response", resolve).on("error", reject).end(text);
      });
      response.on("readable", () => timer.refresh());
      if ((response.statusCode ?? 500) >= 300) throw await readApiError(action, response);
      return await consume(response);
    } catch (error) {
      outgoing.destroy();
      throw error instanceof AgentboxError ? error : connectionError(action, silence ?? error);
    } finally {
      clearTimeout(timer);
    }
  }
}

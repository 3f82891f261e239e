import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import type { z } from "zod";
import { AgentboxError } from "../../contract/errors.js";
import { errnoCode } from "../../util/errors.js";
import { escapeControls } from "../../util/escape-controls.js";
import { objectOrEmpty, objectsInArray, parseJson, stringOrEmpty } from "../../util/json.js";
import { formatBytes, formatDuration, MIB } from "../../util/units.js";
import { urlDestination } from "../proxy/destination.js";
import { certificateAdvice, type OutboundClient } from "../proxy/outbound-client.js";
import type { RemoteLogin } from "../remotes/remote-login.js";
import { SecretMatcher } from "../upstreams/redact-secrets.js";
import { type ForgeHttpResponse, rateLimitWaitMs, waitMsFromHeaders } from "./rate-limits.js";

/** These four hold for all the requests of one call together. */
const MAX_REQUESTS = 300;
const MAX_BYTES = 32 * MIB;
const MAX_RATE_LIMIT_WAIT_MS = 15_000;
const MAX_CALL_MS = 120_000;
const MAX_DETAIL_CHARS = 300;

export interface SessionOptions {
  /** The remote's name in the config. */
  remote: string;
  root: string;
  login: RemoteLogin | undefined;
  headers: Record<string, string>;
  client: OutboundClient;
  /** Until when each remote is rate limited. It outlives a call, since GitHub bans those who keep asking. */
  limitedUntil: Map<string, number>;
  signal: AbortSignal;
}

export interface ApiAnswer extends ForgeHttpResponse {
  /** The method and the path, for messages. */
  request: string;
}

/** The forge's own explanation, as a sentence that follows ours. */
export function quoteForgeErrorMessage(body: unknown): string {
  const { message, errors } = objectOrEmpty(body);
  const causes = objectsInArray(errors).map(
    (each) => each.message ?? [each.field, each.code].map(stringOrEmpty).join(" "),
  );
  const text = [message, ...causes]
    .map((each) => stringOrEmpty(each).trim())
    .filter(Boolean)
    .join("; ");
  return text && ` It said: "${escapeControls(text.slice(0, MAX_DETAIL_CHARS).replace(/\s+/g, " "))}".`;
}

/** The requests that one call makes to a forge's API. It adds the token, keeps to the limits and validates answers. */
export class ApiSession {
  readonly #options: SessionOptions;
  readonly #secrets: SecretMatcher | undefined;
  readonly #timeout = AbortSignal.timeout(MAX_CALL_MS);
  #requests = 0;
  #bytes = 0;
  #waitedMs = 0;

  constructor(options: SessionOptions) {
    this.#options = options;
    this.#secrets = options.login && new SecretMatcher(options.login.secrets);
  }

  get root(): string {
    return this.#options.root;
  }

  /** An error that another try would not change. `predicate` is the rest of a sentence about the forge. */
  refusal(predicate: string): AgentboxError {
    return new AgentboxError("forge_refused", `The forge of remote ${this.#options.remote} ${predicate}`);
  }

  unavailable(predicate: string, retryAt?: number): AgentboxError {
    const sentence = `The forge of remote ${this.#options.remote} ${predicate}; try again later.`;
    return new AgentboxError("remote_unavailable", sentence, { retryAt });
  }

  /** Gives any answer but a rate limit, which it waits out if that is quick. It follows no redirect. */
  async send(method: string, path: string, body?: object): Promise<ApiAnswer> {
    const { root, remote, limitedUntil } = this.#options;
    const url = URL.parse(path, root);
    if (url?.origin !== new URL(root).origin) throw this.refusal("pointed to another server, which gets no token.");
    for (;;) {
      await this.#waitForRateLimit();
      const answer = await this.#exchange(method, url, body);
      const waitMs = rateLimitWaitMs(answer, Date.now());
      if (waitMs === undefined) return { ...answer, request: `${method} ${url.pathname.slice(0, 200)}` };
      limitedUntil.set(remote, Math.max(Date.now() + waitMs, limitedUntil.get(remote) ?? 0));
    }
  }

  /** The body of a successful answer. Any other answer is thrown as an error. */
  read<Schema extends z.ZodType>(schema: Schema, answer: ApiAnswer): z.output<Schema> {
    if (answer.status >= 300) throw this.#statusError(answer);
    const parsed = schema.safeParse(answer.body);
    if (parsed.success) return parsed.data;
    const field = parsed.error.issues[0]?.path.join(".");
    const fault = answer.body === undefined ? "is not JSON" : field ? `has no valid ${field}` : "has the wrong form";
    const advice = `check forge and api_url under remotes.${this.#options.remote}`;
    throw this.refusal(`gave an answer to ${answer.request} that ${fault}; ${advice}.`);
  }

  async get<Schema extends z.ZodType>(schema: Schema, path: string): Promise<z.output<Schema>> {
    return this.read(schema, await this.send("GET", path));
  }

  /** Undefined for what does not exist, was deleted or is hidden from the token. */
  async find<Schema extends z.ZodType>(schema: Schema, path: string): Promise<z.output<Schema> | undefined> {
    const answer = await this.send("GET", path);
    return answer.status === 404 || answer.status === 410 ? undefined : this.read(schema, answer);
  }

  #statusError({ status, headers, body, request }: ApiAnswer): AgentboxError {
    const answered = `answered ${request} with status ${status}`;
    if (status >= 500 || status === 408) {
      const waitMs = waitMsFromHeaders(headers, Date.now());
      return this.unavailable(answered, waitMs && Date.now() + waitMs);
    }
    const { remote, login } = this.#options;
    if (status < 400) {
      return this.refusal(`${answered}, a redirect; if the repository or the issue has moved, give its new address.`);
    }
    if (status !== 401 && status !== 403) return this.refusal(`${answered}.${quoteForgeErrorMessage(body)}`);
    const check = status === 401 ? "check that its token is right and has not expired" : "check what its token may do";
    return this.refusal(
      `${answered}; ${login ? check : `give remotes.${remote} a token`}.${quoteForgeErrorMessage(body)}`,
    );
  }

  async #waitForRateLimit(): Promise<void> {
    const { remote, limitedUntil, signal } = this.#options;
    const until = limitedUntil.get(remote) ?? 0;
    const waitMs = until - Date.now();
    if (waitMs <= 0) return;
    this.#waitedMs += waitMs;
    if (this.#waitedMs > MAX_RATE_LIMIT_WAIT_MS) {
      throw this.unavailable(`is limiting the rate of requests until ${new Date(until).toISOString()}`, until);
    }
    await sleep(waitMs, undefined, { signal });
  }

  async #exchange(method: string, url: URL, body: object | undefined): Promise<ForgeHttpResponse> {
    const { client, login, headers } = this.#options;
    if (++this.#requests > MAX_REQUESTS) throw this.refusal(`has more to list than ${MAX_REQUESTS} requests can read.`);
    const to = urlDestination(url);
    if (!to) throw this.refusal(`has an API address that cannot be used: ${url.origin}.`);
    const signal = AbortSignal.any([this.#options.signal, this.#timeout]);
    if (signal.aborted) throw this.#connectionError(signal.reason, url);
    const request = client.request(url, to, method, {
      ...headers,
      "user-agent": "agentbox",
      ...(login && { authorization: `Bearer ${login.token}` }),
      ...(body && { "content-type": "application/json" }),
    });
    const abort = (): unknown => request.destroy(signal.reason);
    signal.addEventListener("abort", abort);
    try {
      request.on("error", () => {}).end(body && JSON.stringify(body));
      const [response] = (await once(request, "response", { signal })) as [IncomingMessage];
      return { status: response.statusCode ?? 502, headers: response.headers, body: await this.#readJson(response) };
    } catch (error) {
      throw error instanceof AgentboxError ? error : this.#connectionError(error, url);
    } finally {
      signal.removeEventListener("abort", abort);
    }
  }

  async #readJson(response: IncomingMessage): Promise<unknown> {
    const chunks: Buffer[] = [];
    for await (const chunk of response) {
      this.#bytes += chunk.length;
      if (this.#bytes > MAX_BYTES) throw this.refusal(`sent more than ${formatBytes(MAX_BYTES)} for one call.`);
      chunks.push(chunk);
    }
    const text = new TextDecoder().decode(Buffer.concat(chunks));
    return parseJson(this.#secrets?.redact(text) ?? text);
  }

  #connectionError(error: unknown, { host }: URL): AgentboxError {
    if (this.#timeout.aborted) return this.unavailable(`did not finish answering in ${formatDuration(MAX_CALL_MS)}`);
    const code = errnoCode(error) ?? "the connection failed";
    const advice = certificateAdvice(code);
    if (!advice) return this.unavailable(`gave no answer at ${host} (${code})`);
    return this.refusal(`has a certificate that is not trusted (${code}); ${advice}.`);
  }
}

import { once } from "node:events";
import type { ClientRequest, IncomingHttpHeaders, IncomingMessage, ServerResponse } from "node:http";
import type { Duplex, Transform } from "node:stream";
import { pipeline } from "node:stream/promises";
import { createSecureContext, type SecureContext, TLSSocket } from "node:tls";
import { createBrotliDecompress, createUnzip } from "node:zlib";
import { caFileProblems } from "../../service/ca-certificates.js";
import { errnoCode, errorMessage } from "../../util/errors.js";
import type { ProxyCertificates } from "./certificates.js";
import { certificateAdvice, OutboundClient } from "./outbound-client.js";
import { HOP_BY_HOP_HEADERS, type ProxiedRequest } from "./outbound-connections.js";
import { LoginMasker, type RegistryLogin, readRegistryLogin } from "./registry-login.js";
import type { NamedRegistry } from "./registry-match.js";

/**
 * The only headers sent with a login. Others can make a server change the method or the path, and `range` would let a
 * client read an echoed login in pieces.
 */
const REQUEST_HEADERS = ["accept", "user-agent", "if-none-match", "if-modified-since"];
/** The only headers passed back to the client. A cookie, for example, could be used in place of the login. */
const REPLY_HEADERS = ["content-type", "cache-control", "etag", "last-modified", "location", "retry-after", "vary"];
const DECODERS = new Map<string, () => Transform>([
  ["gzip", createUnzip],
  ["deflate", createUnzip],
  ["br", createBrotliDecompress],
]);

interface PrivateRegistriesOptions {
  registries: NamedRegistry[];
  /** Needed for those with an https URL. */
  certificates: ProxyCertificates | undefined;
  caBundle: string | undefined;
  /** Called when a registry could not be used. The sentence holds no text from the sandbox or the registry. */
  onProblem(sentence: string): void;
}

function pick(
  headers: IncomingHttpHeaders,
  names: string[],
  change = (value: string): string => value,
): Record<string, string> {
  return Object.fromEntries(names.flatMap((name) => (headers[name] ? [[name, change(String(headers[name]))]] : [])));
}

function withoutHopHeaders(headers: IncomingHttpHeaders): IncomingHttpHeaders {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !HOP_BY_HOP_HEADERS.includes(name)));
}

/** Waits for the reply, and ends the request if the client leaves. */
async function awaitReply(upstream: ClientRequest, response: ServerResponse): Promise<IncomingMessage> {
  response.once("close", () => upstream.destroy());
  const unanswered = new AbortController();
  upstream.on("error", () => {}).once("close", () => unanswered.abort());
  const [reply] = await once(upstream, "response", { signal: unanswered.signal });
  return reply;
}

/** npm prints the `error` of a JSON body. */
function sendError(response: ServerResponse, status: number, sentence: string, headers = {}): void {
  response.writeHead(status, { ...headers, "content-type": "application/json" });
  response.end(`${JSON.stringify({ error: `agentbox: ${sentence}` })}\n`);
}

/** The private registries of one set-up. It adds their logins to its requests, and keeps them out of the replies. */
export class PrivateRegistries {
  readonly all: NamedRegistry[];
  readonly #onProblem: (sentence: string) => void;
  readonly #identity: SecureContext | undefined;
  readonly #client: OutboundClient;

  constructor({ registries, certificates, caBundle, onProblem }: PrivateRegistriesOptions) {
    this.all = registries;
    this.#onProblem = onProblem;
    this.#identity = certificates && createSecureContext({ cert: certificates.cert, key: certificates.key });
    this.#client = new OutboundClient(caBundle);
  }

  /** The HTTP inside a client's tunnel to this origin. */
  unwrap(client: Duplex, origin: string): Duplex {
    if (!origin.startsWith("https:")) return client;
    const secure = new TLSSocket(client, {
      isServer: true,
      secureContext: this.#identity,
      ALPNProtocols: ["http/1.1"],
    });
    return secure.on("error", () => client.destroy());
  }

  /** Forwards a GET or HEAD under a registry's URL. The client follows redirects, so each one is checked again. */
  async withLogin([name, registry]: NamedRegistry, proxied: ProxiedRequest): Promise<void> {
    const { request, response, url, to } = proxied;
    const fail = (status: number, sentence: string): void => {
      this.#onProblem(sentence);
      sendError(response, status, sentence);
    };
    let login: RegistryLogin;
    try {
      login = readRegistryLogin(name, registry);
    } catch (error) {
      return fail(403, errorMessage(error));
    }
    const headers = {
      ...pick(request.headers, REQUEST_HEADERS),
      "accept-encoding": /\bgzip\b/.test(String(request.headers["accept-encoding"])) ? "gzip" : "identity",
      authorization: login.header,
    };
    const registryName = `The registry ${name} (${registry.url})`;
    let reply: IncomingMessage;
    try {
      reply = await awaitReply(this.#client.request(url, to, request.method ?? "GET", headers).end(), response);
    } catch (error) {
      if (request.socket.destroyed) return;
      const cause = errnoCode(error) ?? errorMessage(error);
      const unreached = `${registryName} could not be reached: ${cause}`;
      const advice = certificateAdvice(cause);
      if (!advice) return fail(502, `${unreached}; check its url.`);
      return fail(502, [`${unreached}; ${advice}.`, ...caFileProblems()].join(" "));
    }
    const status = reply.statusCode ?? 502;
    const mask = new LoginMasker(login.secrets);
    const passed = pick(reply.headers, REPLY_HEADERS, (value) => mask.header(value));
    if (status < 300) return this.#passBody(reply, response, passed, mask);
    // Error pages are where servers repeat a request's headers, and no package manager needs them.
    reply.on("error", () => {}).resume();
    if (status < 400) response.writeHead(status, passed).end();
    else if (status !== 401 && status !== 403)
      sendError(response, status, `${registryName} answered ${status}.`, passed);
    // After a 401, pip would ask for a user name.
    else fail(403, `${registryName} refused the login with status ${status}; check setup.registries.${name}.`);
  }

  /** Passes on any other request to a registry's host, which `setup.allow_hosts` must allow. */
  async withoutLogin({ request, response, url, to }: ProxiedRequest): Promise<void> {
    const upstream = this.#client.request(url, to, request.method ?? "GET", withoutHopHeaders(request.headers));
    const reply = await awaitReply(request.pipe(upstream), response);
    await pipeline(reply, response.writeHead(reply.statusCode ?? 502, withoutHopHeaders(reply.headers)));
  }

  close(): void {
    this.#client.close();
  }

  async #passBody(reply: IncomingMessage, response: ServerResponse, headers: object, mask: LoginMasker): Promise<void> {
    const status = reply.statusCode ?? 200;
    const encoding = reply.headers["content-encoding"]?.toLowerCase() ?? "identity";
    const masked = (pieces: AsyncIterable<Buffer>): AsyncIterable<Buffer> => mask.body(pieces);
    if (encoding === "identity") {
      const withLength = { ...headers, ...pick(reply.headers, ["content-length"]) };
      return pipeline(reply, masked, response.writeHead(status, withLength));
    }
    const decoder = DECODERS.get(encoding);
    if (!decoder) throw new Error("its reply has an encoding that cannot be searched for the login");
    return pipeline(reply, decoder(), masked, response.writeHead(status, { ...headers }));
  }
}

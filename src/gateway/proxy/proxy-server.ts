import { createServer, type IncomingMessage, type Server, type ServerResponse, STATUS_CODES } from "node:http";
import type { Duplex } from "node:stream";
import type { Logger } from "pino";
import type { HostRule } from "../../contract/internal/host-rules.js";
import { errnoCode, errorMessage } from "../../util/errors.js";
import { listenOnSandboxSocket } from "../sandbox-socket.js";
import { type HostPort, isHostAllowed, parseConnectTarget, toAllowHostsEntry, urlDestination } from "./destination.js";
import { forwardHttpRequest, openTunnel, type ProxiedRequest } from "./outbound-connections.js";
import type { PrivateRegistries } from "./private-registries.js";
import { findRegistryForUrl, findRegistryOrigin } from "./registry-match.js";

export const MAX_PROXY_CONNECTIONS = 128;
/** Pipelining lets one connection ask for many upstreams. */
const MAX_REQUESTS = 256;
const TIMEOUTS = { headersTimeout: 30_000, requestTimeout: 300_000, keepAliveTimeout: 0 };
const NOT_A_PROXY_REQUEST = "This proxy takes CONNECT host:port, or a request for a whole http:// URL.";

type Refuse = (status: number, sentence: string) => void;

/** One set-up's HTTP proxy, which reaches the allowed hosts and the private registries, and looks up no other name. */
export class SetupProxyServer {
  readonly #rules: HostRule[];
  readonly #registries: PrivateRegistries;
  readonly #onRefused: (host: string) => void;
  readonly #server: Server;
  /** Reads the requests inside tunnels to private registries. It listens nowhere. */
  readonly #inner: Server;
  readonly #origins = new WeakMap<Duplex, string>();
  readonly #clients = new Set<Duplex>();
  #requests = 0;

  constructor(rules: HostRule[], registries: PrivateRegistries, onRefused: (host: string) => void, log: Logger) {
    this.#rules = rules;
    this.#registries = registries;
    this.#onRefused = onRefused;
    this.#inner = createServer(TIMEOUTS, (request, response) => {
      const path = request.url ?? "";
      this.#serve(request, response, path.startsWith("/") ? `${this.#origins.get(request.socket)}${path}` : "");
    });
    this.#server = createServer(TIMEOUTS, (request, response) => {
      const target = request.url ?? "";
      // Some clients send a whole https:// URL in place of CONNECT. Only a private registry's is served.
      const isServed =
        /^http:\/\//i.test(target) || (URL.canParse(target) && findRegistryForUrl(registries.all, new URL(target)));
      this.#serve(request, response, isServed ? target : "");
    });
    this.#server.maxConnections = MAX_PROXY_CONNECTIONS;
    this.#server.on("connect", (request, client, head) => this.#connect(request, client, head));
    this.#server.on("connection", (client) => {
      this.#clients.add(client.once("close", () => this.#clients.delete(client)));
    });
    this.#server.on("error", (err) => log.error({ err }, "proxy socket failed"));
  }

  listen(path: string): Promise<void> {
    return listenOnSandboxSocket(this.#server, path);
  }

  close(): void {
    this.#server.close();
    this.#registries.close();
    for (const client of this.#clients) client.destroy();
  }

  #connect(request: IncomingMessage, client: Duplex, head: Buffer): void {
    client.on("error", () => client.destroy());
    const refuse: Refuse = (status, sentence) => {
      const headers = `connection: close\r\ncontent-length: ${Buffer.byteLength(sentence) + 1}`;
      client.end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\n${headers}\r\n\r\n${sentence}\n`, () =>
        client.destroy(),
      );
    };
    const to = parseConnectTarget(request.url ?? "");
    const origin = to && findRegistryOrigin(this.#registries.all, to);
    if (!to) refuse(400, NOT_A_PROXY_REQUEST);
    else if (!origin) void this.#passIfAllowed(to, refuse, () => openTunnel(client, head, to));
    else {
      client.write("HTTP/1.1 200 Connection established\r\n\r\n");
      client.unshift(head);
      const inside = this.#registries.unwrap(client, origin);
      this.#origins.set(inside, origin);
      this.#inner.emit("connection", inside);
    }
  }

  #serve(request: IncomingMessage, response: ServerResponse, target: string): void {
    const refuse: Refuse = (status, sentence) => {
      if (response.headersSent) response.destroy();
      else response.writeHead(status, { "content-type": "text/plain", connection: "close" }).end(`${sentence}\n`);
    };
    const url = URL.canParse(target) ? new URL(target) : undefined;
    const to = url && urlDestination(url);
    if (this.#requests >= MAX_REQUESTS) request.socket.destroy();
    else if (!url || !to) refuse(400, NOT_A_PROXY_REQUEST);
    else {
      // Node does not emit `close` on a pipelined response that is still queued when the client leaves.
      const abandon = (): boolean => response.emit("close");
      request.socket.setMaxListeners(0).once("close", abandon);
      this.#requests++;
      void this.#route({ request, response, url, to }, refuse).finally(() => {
        this.#requests--;
        request.socket.off("close", abandon);
      });
    }
  }

  async #route(proxied: ProxiedRequest, refuse: Refuse): Promise<void> {
    const { request, url, to } = proxied;
    const registry = findRegistryForUrl(this.#registries.all, url);
    if (registry && (request.method === "GET" || request.method === "HEAD")) {
      return this.#pass(to, refuse, () => this.#registries.withLogin(registry, proxied));
    }
    if (registry && !isHostAllowed(this.#rules, to)) {
      return refuse(405, `agentbox: set-up may only read from the registry ${registry[0]}.`);
    }
    return this.#passIfAllowed(to, refuse, () =>
      url.protocol === "https:" ? this.#registries.withoutLogin(proxied) : forwardHttpRequest(proxied),
    );
  }

  async #passIfAllowed(to: HostPort, refuse: Refuse, send: () => Promise<void>): Promise<void> {
    if (isHostAllowed(this.#rules, to)) return this.#pass(to, refuse, send);
    this.#onRefused(toAllowHostsEntry(to));
    const isRegistryHost = findRegistryOrigin(this.#registries.all, to) !== undefined;
    const outside = isRegistryHost ? ", and this path is under no url of setup.registries" : "";
    refuse(403, `agentbox: ${toAllowHostsEntry(to)} is not in setup.allow_hosts${outside}.`);
  }

  async #pass(to: HostPort, refuse: Refuse, send: () => Promise<void>): Promise<void> {
    try {
      await send();
    } catch (error) {
      refuse(
        502,
        `agentbox: ${toAllowHostsEntry(to)} could not be reached: ${errnoCode(error) ?? errorMessage(error)}`,
      );
    }
  }
}

import { createServer, type IncomingMessage, type Server, type ServerResponse, STATUS_CODES } from "node:http";
import type { Duplex } from "node:stream";
import type { Logger } from "pino";
import type { HostRule } from "../../contract/config/setup.js";
import { errnoOf, messageOf } from "../../contract/errors.js";
import { listenForSandbox } from "../sandbox-socket.js";
import { type Destination, destinationOf, isAllowed, parseAuthority, ruleFor } from "./destination.js";
import { forward } from "./forward.js";
import { tunnel } from "./tunnel.js";

export const MAX_CONNECTIONS = 128;
/** Pipelining lets one connection ask for many upstreams. */
const MAX_REQUESTS = 256;
const TIMEOUTS = { headersTimeout: 30_000, requestTimeout: 300_000, keepAliveTimeout: 0 };
const NOT_A_PROXY_REQUEST = "This proxy takes CONNECT host:port, or a request for a whole http:// URL.";

type Refuse = (status: number, sentence: string) => void;

/** One set-up's HTTP proxy, which reaches the allowed hosts and looks up no other name. */
export class ProxyServer {
  readonly #rules: HostRule[];
  readonly #onRefused: (host: string) => void;
  readonly #server: Server;
  readonly #clients = new Set<Duplex>();
  #requests = 0;

  constructor(rules: HostRule[], onRefused: (host: string) => void, log: Logger) {
    this.#rules = rules;
    this.#onRefused = onRefused;
    this.#server = createServer(TIMEOUTS, (request, response) => this.#plain(request, response));
    this.#server.maxConnections = MAX_CONNECTIONS;
    this.#server.on("connect", (request, client, head) => this.#connect(request, client, head));
    this.#server.on("connection", (client) => {
      this.#clients.add(client.once("close", () => this.#clients.delete(client)));
    });
    this.#server.on("error", (err) => log.error({ err }, "proxy socket failed"));
  }

  listen(path: string): Promise<void> {
    return listenForSandbox(this.#server, path);
  }

  close(): void {
    this.#server.close();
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
    void this.#pass(parseAuthority(request.url ?? ""), refuse, (to) => tunnel(client, head, to));
  }

  #plain(request: IncomingMessage, response: ServerResponse): void {
    const refuse: Refuse = (status, sentence) => {
      if (response.headersSent) response.destroy();
      else response.writeHead(status, { "content-type": "text/plain", connection: "close" }).end(`${sentence}\n`);
    };
    const target = request.url ?? "";
    const url = /^http:\/\//i.test(target) && URL.canParse(target) ? new URL(target) : undefined;
    if (this.#requests >= MAX_REQUESTS) request.socket.destroy();
    else if (!url) refuse(400, NOT_A_PROXY_REQUEST);
    else {
      // A pipelined response that never had its turn is not told that its client left.
      const abandon = (): boolean => response.emit("close");
      request.socket.setMaxListeners(0).once("close", abandon);
      this.#requests++;
      void this.#pass(destinationOf(url), refuse, (to) => forward(request, response, url, to)).finally(() => {
        this.#requests--;
        request.socket.off("close", abandon);
      });
    }
  }

  async #pass(to: Destination | undefined, refuse: Refuse, send: (to: Destination) => Promise<void>): Promise<void> {
    if (!to) return refuse(400, NOT_A_PROXY_REQUEST);
    if (!isAllowed(this.#rules, to)) {
      this.#onRefused(ruleFor(to));
      return refuse(403, `agentbox: ${ruleFor(to)} is not in setup.allow_hosts.`);
    }
    try {
      await send(to);
    } catch (error) {
      refuse(502, `agentbox: ${ruleFor(to)} could not be reached: ${errnoOf(error) ?? messageOf(error)}`);
    }
  }
}

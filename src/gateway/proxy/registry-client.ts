import { existsSync } from "node:fs";
import http, { type ClientRequest, type OutgoingHttpHeaders } from "node:http";
import https from "node:https";
import { isIP } from "node:net";
import type { Duplex } from "node:stream";
import { connect, createSecureContext, rootCertificates, type SecureContext } from "node:tls";
import { readTextFile } from "../../config/text-file.js";
import { type ProxyDestination, stripIpv6Brackets } from "./destination.js";
import { hostProxyFor } from "./host-proxy.js";
import { connectToDestination } from "./tunnel.js";

/** One set-up's connections to the hosts of private registries. Their certificates are always checked. */
export class RegistryClient {
  readonly #caBundle: string | undefined;
  readonly #closed = new AbortController();
  readonly #plain = new http.Agent({ keepAlive: true });
  readonly #secure = new Map<string, https.Agent>();
  #trust: SecureContext | undefined;

  /** `caBundle` names a file of further authorities. */
  constructor(caBundle: string | undefined) {
    this.#caBundle = caBundle;
  }

  /** Follows no redirect. */
  request(url: URL, to: ProxyDestination, options: { method: string; headers: OutgoingHttpHeaders }): ClientRequest {
    const target = {
      host: stripIpv6Brackets(to.host),
      port: to.port,
      path: url.pathname + url.search,
      method: options.method,
    };
    const headers = { ...options.headers, host: url.host };
    if (url.protocol === "https:") return https.request({ ...target, headers, agent: this.#agentFor(url, to) });
    const via = hostProxyFor(to, "plain");
    if (!via) return http.request({ ...target, headers, agent: this.#plain });
    const { hostname } = via.address;
    return (via.address.protocol === "https:" ? https : http).request({
      ...{ ...target, ...via.address, path: url.origin + target.path, agent: false },
      ...{ headers: { ...headers, ...via.headers }, servername: isIP(hostname) ? "" : hostname },
    });
  }

  close(): void {
    this.#closed.abort();
    for (const agent of [this.#plain, ...this.#secure.values()]) agent.destroy();
  }

  #agentFor({ origin }: URL, to: ProxyDestination): https.Agent {
    const known = this.#secure.get(origin);
    if (known) return known;
    const host = stripIpv6Brackets(to.host);
    const tls = {
      host,
      secureContext: this.#trusted(),
      rejectUnauthorized: true,
      ...(!isIP(host) && { servername: host }),
    };
    const createConnection = (_options: unknown, done: (error: Error | null, socket?: Duplex) => void): undefined => {
      connectToDestination(to, AbortSignal.any([this.#closed.signal])).then(
        (socket) => done(null, connect({ ...tls, socket })),
        done,
      );
    };
    const agent = Object.assign(new https.Agent({ keepAlive: true }), { createConnection });
    this.#secure.set(origin, agent);
    return agent;
  }

  /** Naming any authority replaces all of Node's, those of NODE_EXTRA_CA_CERTS too. */
  #trusted(): SecureContext {
    if (this.#trust) return this.#trust;
    const ofNode = process.env.NODE_EXTRA_CA_CERTS;
    const files = this.#caBundle ? [this.#caBundle, ...(ofNode && existsSync(ofNode) ? [ofNode] : [])] : [];
    const added = files.map((file) => readTextFile(file, "invalid_config"));
    this.#trust = createSecureContext(added.length > 0 ? { ca: [...rootCertificates, ...added] } : {});
    return this.#trust;
  }
}

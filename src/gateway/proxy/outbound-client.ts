import http, { type ClientRequest, type OutgoingHttpHeaders } from "node:http";
import https from "node:https";
import { isIP } from "node:net";
import type { Duplex } from "node:stream";
import { connect } from "node:tls";
import { readSetupCaBundle } from "../../config/pem-file.js";
import {
  defaultTlsTrustOptions,
  isUnknownCaErrorCode,
  type TlsTrustOptions,
  tlsOptionsWithExtraCas,
} from "../../service/ca-certificates.js";
import { type HostPort, stripIpv6Brackets } from "./destination.js";
import { connectToDestination, proxyFromEnv } from "./outbound-connections.js";

/** If a connection failed with this code because of the server's certificate, a clause that says what to do. */
export function certificateAdvice(code: string): string | undefined {
  if (isUnknownCaErrorCode(code)) return "put its authority in setup.ca_bundle, or set SSL_CERT_FILE";
  if (code === "ERR_TLS_CERT_ALTNAME_INVALID") return "use a host name that the certificate lists";
  if (/^CERT_(HAS_EXPIRED|NOT_YET_VALID)$/.test(code)) return "check the certificate's dates, and this host's clock";
  return /CERT|SIGNATURE/.test(code) ? "ask that server's admin to replace the certificate" : undefined;
}

/** Connections to hosts that get a login, through this host's proxy if it has one. Their certificates are always checked. */
export class OutboundClient {
  readonly #caBundle: string | undefined;
  readonly #closed = new AbortController();
  readonly #plain = new http.Agent({ keepAlive: true });
  readonly #secure = new Map<string, https.Agent>();
  #trust: TlsTrustOptions | undefined;

  /** `caBundle` names a file of further authorities. */
  constructor(caBundle: string | undefined) {
    this.#caBundle = caBundle;
  }

  /** Follows no redirect. */
  request(url: URL, to: HostPort, method: string, given: OutgoingHttpHeaders): ClientRequest {
    const target = { host: stripIpv6Brackets(to.host), port: to.port, path: url.pathname + url.search, method };
    const headers = { ...given, host: url.host };
    if (url.protocol === "https:") return https.request({ ...target, headers, agent: this.#agentFor(url, to) });
    const via = proxyFromEnv(to, "plain");
    if (!via) return http.request({ ...target, headers, agent: this.#plain });
    const proxied = {
      ...via.address,
      path: url.origin + target.path,
      agent: false,
      headers: { ...headers, ...via.headers },
    };
    return (via.address.protocol === "https:" ? https : http).request({ ...target, ...proxied });
  }

  close(): void {
    this.#closed.abort();
    for (const agent of [this.#plain, ...this.#secure.values()]) agent.destroy();
  }

  #agentFor({ origin }: URL, to: HostPort): https.Agent {
    const known = this.#secure.get(origin);
    if (known) return known;
    const host = stripIpv6Brackets(to.host);
    const tls = {
      host,
      ...this.#trusted(),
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

  #trusted(): TlsTrustOptions {
    this.#trust ??= this.#caBundle
      ? tlsOptionsWithExtraCas([readSetupCaBundle(this.#caBundle)])
      : defaultTlsTrustOptions();
    return this.#trust;
  }
}

import { Agent, type Dispatcher, EnvHttpProxyAgent } from "undici";
import { AgentboxError } from "../../contract/errors.js";
import { defaultTlsTrustOptions } from "../../service/ca-certificates.js";

/** A cold or queued model is silent for longer than undici's five minutes. The run's deadline is the limit. */
const NO_TIMEOUTS = { headersTimeout: 0, bodyTimeout: 0 };
export const LOOPBACK_HOST_PATTERN = /^((.+\.)?localhost|127(\.\d+){3}|0\.0\.0\.0|\[::1?\])$/;

export function readProxyVariable(variable: string): string {
  const value = (process.env[variable.toLowerCase()] || process.env[variable] || "").trim();
  // curl takes a bare host and port, so people write them.
  const url = value && !value.includes("://") ? `http://${value}` : value;
  if (!url || (/^(https?|socks5?):/i.test(url) && URL.canParse(url))) return url;
  // The value may hold a password.
  throw new AgentboxError("backend_unavailable", `${variable} is not a proxy's URL; correct it and restart agentbox.`);
}

/** The connections to model servers: through the proxy that the environment names, except to this host itself. */
export class HttpPools {
  readonly #sockets = new Map<string, Dispatcher>();
  #direct: Dispatcher | undefined;
  #proxied: Dispatcher | undefined;

  dispatcherFor(hostname: string): Dispatcher {
    if (LOOPBACK_HOST_PATTERN.test(hostname)) {
      this.#direct ??= new Agent({ ...NO_TIMEOUTS, connect: defaultTlsTrustOptions() });
      return this.#direct;
    }
    this.#proxied ??= new EnvHttpProxyAgent({
      ...NO_TIMEOUTS,
      // For hosts in NO_PROXY, for hosts behind the proxy, and for a proxy that itself speaks TLS.
      connect: defaultTlsTrustOptions(),
      requestTls: defaultTlsTrustOptions(),
      proxyTls: defaultTlsTrustOptions(),
      httpProxy: readProxyVariable("HTTP_PROXY"),
      httpsProxy: readProxyVariable("HTTPS_PROXY"),
      // Most proxies tunnel only to port 443, so plain HTTP is forwarded instead.
      proxyTunnel: false,
    });
    return this.#proxied;
  }

  dispatcherAt(socketPath: string): Dispatcher {
    const agent = this.#sockets.get(socketPath) ?? new Agent({ ...NO_TIMEOUTS, connect: { socketPath } });
    this.#sockets.set(socketPath, agent);
    return agent;
  }

  async close(): Promise<void> {
    await Promise.all([this.#direct, this.#proxied, ...this.#sockets.values()].map((each) => each?.destroy()));
  }
}

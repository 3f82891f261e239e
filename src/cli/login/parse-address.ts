import { originOf } from "../../client/network-endpoint.js";
import { AgentboxError } from "../../contract/errors.js";
import { isLoopbackHost } from "../../util/loopback.js";

export interface ParsedLoginAddress {
  origin: string;
  /** What to try if no scheme was typed and `origin` turns out to have no TLS. */
  withoutTls?: string | undefined;
}

/** Reads an address as a person types or pastes it. The dashboard's and the MCP route's addresses will do. */
export function parseAddress(typed: string, allowHttp: boolean): ParsedLoginAddress {
  const text = typed.trim().replace(/([^/:])(\/mcp)?\/*(#.*)?$/, "$1");
  const hasScheme = text.includes("://");
  const origin = originOf(hasScheme ? text : `https://${text}`);
  if (!origin || text.startsWith("/")) {
    const sentence = "The address must be like https://gpu.example.org:8787, with no path, user name or password.";
    throw new AgentboxError("invalid_request", sentence);
  }
  const { protocol, hostname } = new URL(origin);
  const mayLackTls = allowHttp || isLoopbackHost(hostname);
  if (protocol === "http:" && !mayLackTls) {
    const sentence = `${origin} has no TLS, so your token and your code would cross the network unencrypted; use https://, or give --allow-http if the network is private.`;
    throw new AgentboxError("invalid_request", sentence);
  }
  return { origin, withoutTls: !hasScheme && mayLackTls ? originOf(`http://${text}`) : undefined };
}

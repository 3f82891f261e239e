import http, { type IncomingMessage, type ServerResponse } from "node:http";
import https from "node:https";
import { isIP } from "node:net";
import httpProxy from "http-proxy";
import { type ProxyDestination, stripIpv6Brackets } from "./destination.js";
import { hostProxyFor } from "./host-proxy.js";

/** Headers that a proxy must not forward. Node has already answered `expect`. */
export const HOP_BY_HOP_HEADERS = [
  "connection",
  "keep-alive",
  "proxy-authorization",
  "proxy-connection",
  "te",
  "upgrade",
  "expect",
];

const forwarder = httpProxy.createProxyServer({ prependPath: false, toProxy: true });
// http-proxy would leave the client waiting for the rest of a reply that was cut.
forwarder.on("proxyRes", (reply, _request, response) => reply.once("error", () => response.destroy()));

/** Passes a plain HTTP request on to the host of its URL, whatever its Host header says. Redirects are the client's. */
export function forwardHttpRequest(
  request: IncomingMessage,
  response: ServerResponse,
  url: URL,
  to: ProxyDestination,
): Promise<void> {
  const via = hostProxyFor(to, "plain");
  const target = via?.address ?? { protocol: "http:", hostname: stripIpv6Brackets(to.host), port: to.port };
  const host = to.port === 80 ? to.host : `${to.host}:${to.port}`;
  for (const name of HOP_BY_HOP_HEADERS) delete request.headers[name];
  request.url = `${via ? `http://${host}` : ""}${url.pathname}${url.search}`;
  const servername = isIP(target.hostname) ? "" : target.hostname;
  const agent = target.protocol === "https:" ? new https.Agent({ servername }) : new http.Agent();
  return new Promise((resolve, reject) => {
    // http-proxy does not notice a client that leaves, so each request has an agent whose end closes the upstream.
    response.once("close", () => {
      agent.destroy();
      resolve();
    });
    const options = { target: { ...target, host: target.hostname }, agent, headers: { ...via?.headers, host } };
    forwarder.web(request, response, options, reject);
  });
}

import { once } from "node:events";
import http, { type IncomingMessage, type ServerResponse } from "node:http";
import https from "node:https";
import { BlockList, connect, isIP, isIPv4, type Socket } from "node:net";
import { addAbortSignal, type Duplex } from "node:stream";
import { defaultTlsTrustOptions, type TlsTrustOptions } from "../../service/ca-certificates.js";
import { LOOPBACK_HOST_PATTERN, readProxyVariable } from "../upstreams/http-pools.js";
import { type HostPort, stripIpv6Brackets } from "./destination.js";

/** The proxy that this host itself must go through. */
interface HostProxy {
  /** Without `servername`, the proxy's certificate would be checked against the Host header. */
  address: { protocol: string; hostname: string; port: number; servername: string } & TlsTrustOptions;
  headers: Record<string, string>;
}

function inSubnet(host: string, entry: string): boolean {
  const [network = "", bits = ""] = entry.split("/");
  if (!isIPv4(host) || !isIPv4(network) || !/^([12]?\d|3[0-2])$/.test(bits)) return false;
  const subnet = new BlockList();
  subnet.addSubnet(network, Number(bits));
  return subnet.check(host);
}

/** Whether NO_PROXY's value covers it: `*`, a domain with all below it, an optional port, or an IPv4 range. */
export function matchesNoProxy(noProxy: string, { host, port }: HostPort): boolean {
  return noProxy
    .toLowerCase()
    .split(/[\s,]+/)
    .some((entry) => {
      const domain = entry.replace(/^\*?\./, "");
      const names = [host, stripIpv6Brackets(host), `${host}:${port}`];
      return entry === "*" || inSubnet(host, entry) || names.some((name) => `.${name}`.endsWith(`.${domain}`));
    });
}

export function proxyFromEnv(destination: HostPort, kind: "tunnel" | "plain"): HostProxy | undefined {
  if (LOOPBACK_HOST_PATTERN.test(destination.host)) return undefined;
  if (matchesNoProxy(process.env.no_proxy || process.env.NO_PROXY || "", destination)) return undefined;
  const value = (kind === "tunnel" && readProxyVariable("HTTPS_PROXY")) || readProxyVariable("HTTP_PROXY");
  if (!value) return undefined;
  const { protocol, hostname: bracketed, port, username, password } = new URL(value);
  if (!protocol.startsWith("http")) throw new Error("set-up cannot go through this host's SOCKS proxy");
  const login = Buffer.from(decodeURIComponent(`${username}:${password}`)).toString("base64");
  const hostname = stripIpv6Brackets(bracketed);
  const servername = isIP(hostname) ? "" : hostname;
  return {
    address: {
      protocol,
      hostname,
      port: Number(port) || (protocol === "https:" ? 443 : 80),
      servername,
      ...(protocol === "https:" && defaultTlsTrustOptions()),
    },
    headers: username ? { "proxy-authorization": `Basic ${login}` } : {},
  };
}

/** Connects, through this host's own proxy if it has one. */
export async function connectToDestination(destination: HostPort, signal: AbortSignal): Promise<Socket> {
  const via = proxyFromEnv(destination, "tunnel");
  if (!via) {
    const socket = connect({
      host: stripIpv6Brackets(destination.host),
      port: destination.port,
      autoSelectFamily: true,
    });
    addAbortSignal(signal, socket).on("error", () => {});
    await once(socket, "connect");
    return socket;
  }
  const path = `${destination.host}:${destination.port}`;
  const options = {
    ...via.address,
    method: "CONNECT",
    path,
    signal,
    agent: false,
    headers: { ...via.headers, host: path },
  };
  const request = (via.address.protocol === "https:" ? https : http).request(options);
  const [response, socket, head] = (await once(request.end(), "connect")) as [IncomingMessage, Socket, Buffer];
  addAbortSignal(signal, socket).on("error", () => {});
  if (response.statusCode !== 200) throw new Error(`this host's proxy answered ${response.statusCode}`);
  socket.unshift(head);
  return socket;
}

/** Joins the client to the destination. Rejects, with nothing written, if that cannot be reached. */
export async function openTunnel(client: Duplex, head: Buffer, destination: HostPort): Promise<void> {
  const left = new AbortController();
  client.once("close", () => left.abort());
  const upstream = await connectToDestination(destination, left.signal);
  client.write("HTTP/1.1 200 Connection established\r\n\r\n");
  upstream.write(head);
  upstream.on("error", () => client.destroy());
  upstream.once("close", () => client.end(() => client.destroy()));
  // A client that left looks like one that only stopped writing, and no package manager does the latter.
  client.once("end", () => client.destroy());
  client.pipe(upstream).pipe(client);
}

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

/** A request, and the address that the proxy has read from it. */
export interface ProxiedRequest {
  request: IncomingMessage;
  response: ServerResponse;
  url: URL;
  to: HostPort;
}

/** Throws if Node will not write the reply's status line. */
function relayReply(reply: IncomingMessage, response: ServerResponse): void {
  // Node frames the body again, as this client can read it.
  const { "transfer-encoding": _, ...headers } = reply.headers;
  // Otherwise the client would wait for the rest of a reply that was cut.
  reply.once("error", () => response.destroy());
  reply.pipe(response.writeHead(reply.statusCode ?? 502, headers));
}

/** Passes a plain HTTP request on to the host of its URL, whatever its Host header says. Redirects are the client's. */
export function forwardHttpRequest({ request, response, url, to }: ProxiedRequest): Promise<void> {
  const via = proxyFromEnv(to, "plain");
  const target = via?.address ?? { protocol: "http:", hostname: stripIpv6Brackets(to.host), port: to.port };
  const host = to.port === 80 ? to.host : `${to.host}:${to.port}`;
  for (const name of HOP_BY_HOP_HEADERS) delete request.headers[name];
  const path = `${via ? `http://${host}` : ""}${url.pathname}${url.search}`;
  const agent =
    target.protocol === "https:"
      ? new https.Agent({ servername: via?.address.servername, ...defaultTlsTrustOptions() })
      : new http.Agent();
  return new Promise((resolve, reject) => {
    // Each request has an agent of its own, so that a client that leaves closes the upstream.
    response.once("close", () => {
      agent.destroy();
      resolve();
    });
    const headers = { ...request.headers, ...via?.headers, host };
    const { protocol, hostname, port } = target;
    const upstream = http.request({ protocol, hostname, port, method: request.method, path, headers, agent });
    upstream.on("error", reject);
    once(upstream, "response")
      .then(([reply]) => relayReply(reply, response))
      .catch(reject);
    request.pipe(upstream);
  });
}

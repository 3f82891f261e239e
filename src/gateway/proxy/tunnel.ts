import { once } from "node:events";
import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import { connect, type Socket } from "node:net";
import { addAbortSignal, type Duplex } from "node:stream";
import { type ProxyDestination, stripIpv6Brackets } from "./destination.js";
import { hostProxyFor } from "./host-proxy.js";

/** Connects, through this host's own proxy if it has one. */
export async function connectToDestination(destination: ProxyDestination, signal: AbortSignal): Promise<Socket> {
  const via = hostProxyFor(destination, "tunnel");
  if (!via) {
    const socket = connect({
      host: stripIpv6Brackets(destination.host),
      port: destination.port,
      autoSelectFamily: true,
    });
    await once(
      addAbortSignal(signal, socket).on("error", () => {}),
      "connect",
    );
    return socket;
  }
  const path = `${destination.host}:${destination.port}`;
  const request = (via.address.protocol === "https:" ? https : http).request({
    ...via.address,
    ...{ method: "CONNECT", path, signal, agent: false, headers: { ...via.headers, host: path } },
    // Without this, the proxy's certificate would be checked against the Host header.
    servername: /^[\d.]+$|:/.test(via.address.hostname) ? "" : via.address.hostname,
  });
  const [response, socket, head] = (await once(request.end(), "connect")) as [IncomingMessage, Socket, Buffer];
  addAbortSignal(signal, socket).on("error", () => {});
  if (response.statusCode !== 200) throw new Error(`this host's proxy answered ${response.statusCode}`);
  socket.unshift(head);
  return socket;
}

/** Joins the client to the destination. Rejects, with nothing written, if that cannot be reached. */
export async function openTunnel(client: Duplex, head: Buffer, destination: ProxyDestination): Promise<void> {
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

import type { IncomingMessage } from "node:http";

/** How long a caller over TCP may take to send a request. */
export interface RequestTimeouts {
  /** For each of the TLS handshake, the headers and, without a valid token, the body. */
  anonymousMs: number;
  /** With a token, a body may take any time, since an upload can be large. It must not stop for this long. */
  stalledMs: number;
}

export const REQUEST_TIMEOUTS: RequestTimeouts = { anonymousMs: 30_000, stalledMs: 600_000 };

/** Closes the connection of a request whose body takes too long. Node's own limit is the same for every caller. */
export function limitBodyTime(request: IncomingMessage, hasToken: () => boolean, limits: RequestTimeouts): void {
  const { socket } = request;
  let latest = { bytes: socket.bytesRead, at: performance.now() };
  const timer = setInterval(() => {
    if (request.complete || socket.destroyed) return clearInterval(timer);
    if (socket.bytesRead > latest.bytes) latest = { bytes: socket.bytesRead, at: performance.now() };
    if (!hasToken() || performance.now() - latest.at >= limits.stalledMs) socket.destroy();
  }, limits.anonymousMs).unref();
  request.once("close", () => clearInterval(timer));
}

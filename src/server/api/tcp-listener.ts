import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import { createServer as createTlsServer } from "node:https";
import type { FastifyInstance } from "fastify";
import {
  describeIfExpired,
  readListenerCertificate,
  readUnexpiredCertificate,
} from "../../config/listener-certificate.js";
import { AgentboxError } from "../../contract/errors.js";
import type { ServiceContext } from "../../service/start-service.js";
import { errnoCode, errorMessage } from "../../util/errors.js";
import type { AuthGuard } from "./auth-guard.js";
import { limitBodyTime, REQUEST_TIMEOUTS } from "./request-timeouts.js";

/** Longer than the minute for which proxies keep a connection, so that they never reuse one that we are closing. */
const KEEP_ALIVE_MS = 72_000;

const PROBLEMS: Record<string, string> = {
  EADDRINUSE: "another program listens there; stop it, or choose another port",
  EACCES: "this user may not open that port; choose one above 1023",
  EADDRNOTAVAIL: "this host has no such address; give one of its own, or a bare port",
};

export interface TcpListener {
  /** Reads the files of `http.tls` again. If they cannot be used, the certificate stays as it is. */
  reloadCertificate(): void;
}

/** Serves the socket's app on `http.listen` too, if that is set, until the app closes. */
export async function listenOnTcp(
  app: FastifyInstance,
  guard: AuthGuard,
  { config, log }: ServiceContext,
  limits = REQUEST_TIMEOUTS,
): Promise<TcpListener | undefined> {
  const { listen: address, tls } = config.http;
  if (!address) return undefined;
  let certificate = tls && readListenerCertificate(tls);
  // Tasks and the socket do not depend on it, so it does not keep the server from starting.
  const expired = tls && certificate && describeIfExpired(certificate, tls);
  if (expired) log.warn(expired);

  const options = {
    keepAliveTimeout: KEEP_ALIVE_MS,
    requestTimeout: 0,
    headersTimeout: limits.anonymousMs,
    connectionsCheckingInterval: limits.anonymousMs,
  };
  const onRequest: RequestListener = (request, response) => {
    guard.markAsTcp(request, certificate?.leaf);
    limitBodyTime(request, () => guard.hasValidToken(request), limits);
    app.routing(request, response);
  };
  const tlsServer =
    certificate && createTlsServer({ ...options, ...certificate.pem, handshakeTimeout: limits.anonymousMs }, onRequest);
  const server = tlsServer ?? createServer(options, onRequest);
  app.addHook("preClose", async () => {
    server.close().closeAllConnections();
  });
  await app.ready();
  try {
    await once(server.listen(address), "listening");
  } catch (cause) {
    const problem = PROBLEMS[errnoCode(cause) ?? ""] ?? errorMessage(cause);
    const sentence = `http.listen ${address.host}:${address.port} cannot be opened: ${problem}.`;
    throw new AgentboxError("invalid_config", sentence, { cause });
  }
  server.on("error", (err) => log.warn({ err }, "a connection was not accepted"));
  log.info({ ...address, tls: Boolean(tls) }, "listening");
  return {
    reloadCertificate(): void {
      if (!tlsServer || !config.http.tls) return;
      try {
        const next = readUnexpiredCertificate(config.http.tls);
        tlsServer.setSecureContext(next.pem);
        certificate = next;
        log.info({ expires_at: next.expiresAt }, "the certificate was reloaded");
      } catch (error) {
        log.error(`the certificate was not reloaded, and the previous one stays in force: ${errorMessage(error)}`);
      }
    },
  };
}

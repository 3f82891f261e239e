import { once } from "node:events";
import { createServer } from "node:http";
import type { FastifyInstance } from "fastify";
import { AgentboxError } from "../../contract/errors.js";
import type { ServiceContext } from "../../service/start-service.js";
import { errnoCode, errorMessage } from "../../util/errors.js";
import type { AuthGuard } from "./auth-guard.js";

/** Longer than the minute for which proxies keep a connection, so that they never reuse one that we are closing. */
const KEEP_ALIVE_MS = 72_000;

const PROBLEMS: Record<string, string> = {
  EADDRINUSE: "another program listens there; stop it, or choose another port",
  EACCES: "this user may not open that port; choose one above 1023",
  EADDRNOTAVAIL: "this host has no such address; give one of its own, or a bare port",
};

/** Serves the socket's app on `http.listen` too, if that is set, until the app closes. */
export async function listenOnTcp(
  app: FastifyInstance,
  guard: AuthGuard,
  { config, log }: ServiceContext,
): Promise<void> {
  const address = config.http.listen;
  if (!address) return;
  const server = createServer({ keepAliveTimeout: KEEP_ALIVE_MS }, (request, response) => {
    guard.markAsTcp(request);
    app.routing(request, response);
  });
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
  log.info(address, "listening");
}

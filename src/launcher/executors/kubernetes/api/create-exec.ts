import { type ClientOptions, WebSocket } from "ws";
import { Semaphore } from "../../../../util/semaphore.js";
import type { KubernetesApiConnection } from "./api-connection.js";
import { clusterUnavailableError, connectionError, hasStatus, readApiError } from "./api-errors.js";
import type { Cluster, ExecOptions } from "./cluster.js";
import { ExecSession } from "./exec-session.js";

/** The first that can close stdin alone. The API server speaks it from Kubernetes 1.30 on. */
const PROTOCOL = "v5.channel.k8s.io";
const MAX_MESSAGE_BYTES = 4 * 1024 * 1024;
/** Apart from the other calls, which would otherwise wait behind the handshakes with a lost node. */
const HANDSHAKES_AT_ONCE = 32;

/** Gives the session once its socket is open. Either signal ends both. */
async function openSession(
  server: KubernetesApiConnection,
  path: string,
  action: string,
  options: ExecOptions,
): Promise<ExecSession> {
  const connection = (await server.connectionOptions(action)) as ClientOptions;
  const signals = options.signal ? [options.signal, server.closed] : [server.closed];
  for (const signal of signals) signal.throwIfAborted();
  const socket = new WebSocket(server.url(path), PROTOCOL, {
    ...connection,
    perMessageDeflate: false,
    maxPayload: MAX_MESSAGE_BYTES,
  });
  return new Promise((resolve, reject) => {
    let session: ExecSession | undefined;
    const fail = (error: unknown): void => {
      reject(error);
      session?.fail(error);
      socket.terminate();
      release();
    };
    const onAbort = (): void => fail(signals.find(({ aborted }) => aborted)?.reason);
    const { callMs } = server.limits;
    const timer = setTimeout(() => fail(connectionError(action, `it sent nothing for ${callMs / 1000} s`)), callMs);
    const release = (): void => {
      clearTimeout(timer);
      for (const signal of signals) signal.removeEventListener("abort", onAbort);
    };
    for (const signal of signals) signal.addEventListener("abort", onAbort);
    socket.on("unexpected-response", (_request, response) => void readApiError(action, response).then(fail));
    // After the opening, the session learns of an error from the close that follows it.
    socket.on("error", (cause) => session ?? fail(connectionError(action, cause)));
    socket.on("open", () => {
      clearTimeout(timer);
      session = new ExecSession(socket, action, options, server.limits);
      session.result.then(release, release);
      resolve(session);
    });
  });
}

export function createExec(server: KubernetesApiConnection, podsPath: string): Cluster["exec"] {
  const handshakes = new Semaphore(HANDSHAKES_AT_ONCE);
  return async (pod, container, argv, options = {}) => {
    const { stdin, stdout } = options;
    const query = new URLSearchParams({ container, stdin: `${!!stdin}`, stdout: `${!!stdout}`, stderr: "true" });
    for (const word of argv) query.append("command", word);
    const path = `${podsPath}/${encodeURIComponent(pod)}/exec?${query}`;
    const action = `run a command in the pod ${pod}`;
    // A stream may fail while the handshake waits. The session then finds it destroyed, with its error.
    // A write may also fail after the call has ended, so the listeners stay.
    const ignore = (): void => {};
    stdin?.on("error", ignore);
    stdout?.on("error", ignore);
    try {
      const session = await handshakes.run(() => server.unthrottled(() => openSession(server, path, action, options)));
      return await session.result;
    } catch (error) {
      // The pod or its container is gone or has yet to start, which the watch will soon show.
      throw hasStatus(error, 400, 404) ? clusterUnavailableError(error.message, error) : error;
    } finally {
      stdin?.destroy();
    }
  };
}

import { createHash, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { connect, createServer, type Server, type Socket } from "node:net";
import type { Logger } from "pino";
import type { DataDirLayout } from "../config/data-dir-layout.js";
import type { KubernetesConfig } from "../config/kubernetes.js";
import { AgentboxError } from "../contract/errors.js";
import { runIdSchema } from "../contract/identifiers.js";
import { MAX_RELAY_GREETING_BYTES, RELAY_ACCEPTED } from "../contract/internal/relay-protocol.js";
import { errorMessage } from "../util/errors.js";

const RELAY_LIMITS = {
  greetingMs: 10_000,
  /** Connections that have not been accepted yet. */
  waiting: 4096,
  waitingPerAddress: 128,
  /** The run's socket has its own limit, but a peer can keep its end open after that socket has closed. */
  acceptedPerRun: 512,
};
/** A lost node closes nothing. */
const KEEP_ALIVE_MS = 60_000;

/** Resolves with the first line, or with nothing if none comes within the limit. What follows it stays in the socket. */
function readGreeting(socket: Socket): Promise<string | undefined> {
  return new Promise((resolve) => {
    let received = Buffer.alloc(0);
    const finish = (line?: string): void => {
      socket.pause().off("data", onData).off("end", onEnd).off("close", onEnd);
      resolve(line);
    };
    const onEnd = (): void => finish();
    const onData = (chunk: Buffer): void => {
      received = Buffer.concat([received, chunk]);
      const end = received.subarray(0, MAX_RELAY_GREETING_BYTES).indexOf("\n");
      if (end < 0 && received.length < MAX_RELAY_GREETING_BYTES) return;
      finish(end < 0 ? undefined : received.toString("latin1", 0, end));
      socket.unshift(received.subarray(end + 1));
    };
    socket.on("data", onData).on("end", onEnd).on("close", onEnd);
  });
}

/** The socket of the run whose token this is. */
async function findRunSocket(layouts: DataDirLayout[], run: string, token: string): Promise<string | undefined> {
  const given = Buffer.from(createHash("sha256").update(token, "latin1").digest("hex"));
  for (const layout of layouts) {
    const stored = await readFile(layout.runFile(run, "relay-token.sha256")).catch(() => undefined);
    if (stored?.length === given.length && timingSafeEqual(stored, given)) return layout.modelSocket(run);
  }
  return undefined;
}

/** Sockets in groups, each oldest first. A socket leaves when it closes. */
class SocketGroups {
  readonly #groups = new Map<string, Set<Socket>>();

  /** Past `limit`, the group's oldest is closed, so that idle connections cannot keep a new one out. */
  add(key: string, socket: Socket, limit: number): void {
    const group = this.#groups.get(key) ?? new Set();
    this.#groups.set(key, group.add(socket));
    socket.once("close", () => this.delete(key, socket));
    if (group.size <= limit) return;
    const [oldest] = group;
    if (oldest) this.delete(key, oldest.destroy());
  }

  delete(key: string, socket: Socket): void {
    const group = this.#groups.get(key);
    if (group?.delete(socket) && group.size === 0) this.#groups.delete(key);
  }

  destroyAll(): void {
    for (const group of this.#groups.values()) for (const socket of group) socket.destroy();
  }
}

/** The gateway's TCP ports, for runs in a cluster. It joins a connection that has a run's token to that run's socket. */
export class RelayListener {
  readonly #layouts: DataDirLayout[];
  readonly #log: Logger;
  readonly #limits: typeof RELAY_LIMITS;
  readonly #waiting = new SocketGroups();
  readonly #waitingByAddress = new SocketGroups();
  readonly #acceptedByRun = new SocketGroups();
  readonly #servers: Server[] = [];

  /** A run is looked for in each of `layouts`. */
  constructor(layouts: DataDirLayout[], log: Logger, limits: Partial<typeof RELAY_LIMITS> = {}) {
    this.#layouts = layouts;
    this.#log = log;
    this.#limits = { ...RELAY_LIMITS, ...limits };
  }

  /** Without `host`, on all addresses. */
  async listen(ports: Pick<KubernetesConfig, "gateway_port" | "probe_port">, host?: string): Promise<void> {
    const options = { allowHalfOpen: true, noDelay: true, keepAlive: true, keepAliveInitialDelay: KEEP_ALIVE_MS };
    const servers = [
      ["gateway_port", createServer(options, (socket) => void this.#serve(socket))],
      ["probe_port", createServer((socket) => socket.destroy())],
    ] as const;
    for (const [key, server] of servers) {
      this.#servers.push(server);
      await once(server.listen({ port: ports[key], host, backlog: this.#limits.waiting }), "listening").catch(
        (cause) => {
          this.close();
          const sentence = `The gateway cannot listen on port ${ports[key]} (${errorMessage(cause)}); change kubernetes.${key}.`;
          throw new AgentboxError("invalid_config", sentence, { cause });
        },
      );
      server.on("error", (err) => this.#log.warn({ err }, "a run's connection was not accepted"));
    }
  }

  close(): void {
    for (const server of this.#servers) server.close();
    this.#waiting.destroyAll();
    this.#acceptedByRun.destroyAll();
  }

  async #serve(client: Socket): Promise<void> {
    const address = client.remoteAddress ?? "";
    client.on("error", () => {});
    this.#waitingByAddress.add(address, client, this.#limits.waitingPerAddress);
    this.#waiting.add("", client, this.#limits.waiting);
    const timer = setTimeout(() => client.destroy(), this.#limits.greetingMs);
    const found = await this.#connectToRun(client);
    clearTimeout(timer);
    if (!found || client.destroyed) {
      found?.socket.destroy();
      client.destroy();
      return;
    }
    const { run, socket } = found;
    this.#waitingByAddress.delete(address, client);
    this.#waiting.delete("", client);
    this.#acceptedByRun.add(run, client, this.#limits.acceptedPerRun);
    client.write(RELAY_ACCEPTED);
    client.pipe(socket).pipe(client);
    client.once("close", () => socket.destroy());
    // What the socket sent before it failed, such as the refusal of a large request, must still arrive.
    socket.once("close", () => client.destroySoon());
  }

  async #connectToRun(client: Socket): Promise<{ run: string; socket: Socket } | undefined> {
    const [, run = "", token = ""] = /^(\S+) (\S+)$/.exec((await readGreeting(client)) ?? "") ?? [];
    const path = runIdSchema.safeParse(run).success && (await findRunSocket(this.#layouts, run, token));
    if (!path) return undefined;
    const socket = connect({ path, allowHalfOpen: true }).on("error", () => {});
    return once(socket, "connect").then(
      () => ({ run, socket }),
      () => undefined,
    );
  }
}

import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { connect, createServer, type ListenOptions, type Socket } from "node:net";
import { pipeline } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { RELAY_ACCEPTED } from "../../contract/internal/relay-protocol.js";

const MAX_CONNECTIONS = 128;
const MAX_HELD_CHUNKS = 16;
const RETRY_MS = 500;
/** Packets to a control pod that is gone are dropped, not refused. */
const ANSWER_TIMEOUT_MS = 10_000;
const KEEP_ALIVE_MS = 15_000;
/** Agents give up on a refused connection within seconds, so theirs is held while a new control pod starts. */
const HOLD_MS = 30 * 60_000;

export interface RelayOptions {
  gateway: { host: string; port: number };
  listen: ListenOptions[];
  /** It has the run's token, and is there before the sandbox starts. */
  greetingFile: string;
  listeningFile: string;
}

async function tryToConnect(gateway: RelayOptions["gateway"], greeting: Buffer): Promise<Socket | undefined> {
  const options = { allowHalfOpen: true, noDelay: true, keepAlive: true, keepAliveInitialDelay: KEEP_ALIVE_MS };
  const socket = connect({ ...gateway, ...options }).on("error", () => {});
  socket.write(greeting);
  await once(socket, "readable", { signal: AbortSignal.timeout(ANSWER_TIMEOUT_MS) }).catch(() => {});
  if (socket.read(1)?.toString() === RELAY_ACCEPTED) return socket;
  socket.destroy();
  return undefined;
}

async function forward(client: Socket, { gateway, greetingFile }: RelayOptions): Promise<void> {
  const early: Buffer[] = [];
  // Reading the start of the request is the only way to notice that the client has left.
  const hold = (chunk: Buffer): void => void (early.push(chunk) > MAX_HELD_CHUNKS && client.pause());
  client.on("error", () => {}).on("data", hold);
  // The request of a client that has left would be paid for and never read.
  const hasLeft = (): boolean => client.destroyed || client.readableEnded;
  for (const giveUpAt = Date.now() + HOLD_MS; existsSync(greetingFile) && Date.now() < giveUpAt; ) {
    const server = await tryToConnect(gateway, readFileSync(greetingFile));
    // Since Node 24, a pipeline into a closed stream throws.
    if (client.destroyed) return void server?.destroy();
    if (server) {
      client.off("data", hold).pause();
      server.write(Buffer.concat(early));
      // An early answer, such as the refusal of a long request, must arrive even if the rest is not taken.
      client.on("close", () => server.destroy()).pipe(server);
      return void pipeline(server, client, () => client.destroySoon());
    }
    await sleep(RETRY_MS);
    if (hasLeft()) break;
  }
  client.destroy();
}

/** Leads a sandbox's connections to the gateway's TCP port. Gives a function that stops listening. */
export async function startRelay(options: RelayOptions): Promise<() => void> {
  const servers = options.listen.map((address) => {
    const server = createServer({ allowHalfOpen: true, noDelay: true }, (client) => void forward(client, options));
    server.maxConnections = MAX_CONNECTIONS;
    return server.listen(address);
  });
  await Promise.all(servers.map((server) => once(server, "listening")));
  writeFileSync(options.listeningFile, "");
  return () => {
    for (const server of servers) server.close();
  };
}

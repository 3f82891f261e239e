import { once } from "node:events";
import { createServer, request } from "node:http";
import { pipeline } from "node:stream";

const ENGINE_SOCKET = process.env.DOCKER_HOST?.replace("unix://", "") ?? "/var/run/docker.sock";

/** The real engine behind a socket that can go away, and that can keep an answer from its caller. */
export async function startEngineProxy(path) {
  const holds = new Set();
  let refusal;

  const server = createServer((incoming, response) => {
    const { method, url, headers } = incoming;
    const line = `${method} ${url}`;
    if (refusal?.pattern.test(line) && refusal.times-- > 0) {
      return response.writeHead(500, { "content-type": "application/json" }).end('{"message":"shutting down"}');
    }
    const hold = [...holds].find(({ pattern }) => pattern.test(line));
    holds.delete(hold);
    const outgoing = request(
      { socketPath: ENGINE_SOCKET, agent: false, method, path: url, headers },
      async (answer) => {
        hold?.reach();
        await hold?.released;
        if (response.destroyed) return;
        response.writeHead(answer.statusCode, answer.headers).flushHeaders();
        pipeline(answer, response, () => {});
      },
    );
    outgoing.on("error", () => response.destroy());
    response.on("close", () => outgoing.destroy());
    incoming.pipe(outgoing);
  });

  const proxy = {
    env: { DOCKER_HOST: `unix://${path}` },

    /** The engine carries out the next call that matches `METHOD /url`, but its answer waits for `release`. */
    hold(pattern) {
      const hold = { pattern };
      hold.reached = new Promise((resolve) => Object.assign(hold, { reach: resolve }));
      hold.released = new Promise((resolve) => Object.assign(hold, { release: resolve }));
      holds.add(hold);
      return hold;
    },

    /** Answers the next calls that match as an engine does that is going down. */
    refuse(pattern, times) {
      refusal = { pattern, times };
    },

    comeBack: () => once(server.listen(path), "listening"),

    async goAway() {
      const closed = new Promise((resolve) => server.close(resolve));
      server.closeAllConnections();
      await closed;
    },
  };
  await proxy.comeBack();
  return proxy;
}

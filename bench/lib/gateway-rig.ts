import { fork } from "node:child_process";
import { once } from "node:events";
import { Agent, request } from "node:http";
import { join } from "node:path";
import { getProtocol } from "../../dist/gateway/protocols/route-table.js";
import { remoteModel, startStack } from "../../test/support/stack.js";
import { openModelRun } from "./model-run.js";

const MODELS = ["burst/messages", "burst/chat", "burst/responses", "step/messages", "flood/messages"];
const nameOf = (model) => model.replace("/", "-");

async function startChild(file, args = []) {
  const child = fork(new URL(file, import.meta.url), args, { execArgv: [] });
  const [said] = await once(child, "message");
  return { child, ...said };
}

function configOf(port, model) {
  const [, protocol] = model.split("/");
  const dialect = protocol === "messages" ? {} : { backend: "openai", protocol };
  return remoteModel({ url: `http://127.0.0.1:${port}/${model}` }, { ...dialect, price: { input: 3, output: 15 } });
}

/** Gives a function that posts a body, and resolves when the reply begins. */
function poster(options) {
  const agent = new Agent({ keepAlive: true });
  return (body) =>
    new Promise((resolve, reject) => {
      request({ ...options, agent }, resolve)
        .on("error", reject)
        .end(body);
    });
}

/** A model server, and three ways to each of its `MODELS`: direct, by the bare relay, and by the real gateway. */
export async function startGatewayRig() {
  const upstream = await startChild("stream-model.js");
  const models = Object.fromEntries(MODELS.map((model) => [nameOf(model), configOf(upstream.port, model)]));
  const stack = await startStack({ config: { models } });
  await Promise.all([stack.kill("server"), stack.kill("launcher")]);
  const socketPath = join(stack.dir, "relay.sock");
  const relay = await startChild("bare-relay.js", [socketPath, upstream.port]);
  return {
    stack,
    upstream,
    pids: { floor: relay.child.pid, gateway: stack.pid("gateway") },
    direct: (model) => poster({ host: "127.0.0.1", port: upstream.port, method: "POST", path: `/${model}` }),
    floor: (model) => poster({ socketPath, method: "POST", path: `/${model}` }),
    async gateway(model, protocol, tokenBudget) {
      const { options, close } = await openModelRun(stack, nameOf(model), tokenBudget);
      return { post: poster({ ...options, path: getProtocol(protocol).path }), close };
    },
    async [Symbol.asyncDispose]() {
      for (const { child } of [upstream, relay]) child.kill();
      await stack.close();
    },
  };
}

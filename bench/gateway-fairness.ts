// How long one task's model requests take while another task floods its own socket, against a quiet gateway.
import { Agent, request } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { startStack } from "../test/support/stack.js";
import { percentile } from "./lib/measure.js";
import { openModelRun } from "./lib/model-run.js";

const PHASE_MS = 4000;
const FLOODERS = 4;
const AT_MOST_TIMES = 3;
const ASK = JSON.stringify({ max_tokens: 100, messages: [{ role: "user", content: "Hello" }] });

const keys = (count) => JSON.stringify(Object.fromEntries(Array.from({ length: count }, (_, n) => [`k${n}`, 0])));
const FLOODS = {
  malformed: () => `["${"x".repeat(30_000_000)}",`,
  oversized: () => "x".repeat(34_000_000),
  "never-ending": () => "x".repeat(100_000_000),
  "deeply nested": () => "[".repeat(1_000_000) + "—".repeat(9_000_000),
  "many keys": () => keys(140_000),
  "tiny and invalid": () => "{",
};

/** A refused upload breaks its connection after the request has ended. */
const ignore = () => {};

async function openRun(stack, headers = {}) {
  const { options: run } = await openModelRun(stack, "smoke", 1e9);
  const agent = new Agent({ keepAlive: true });
  const options = { ...run, path: "/v1/messages", agent, headers: { ...run.headers, ...headers } };
  return (body) =>
    new Promise((resolve) => {
      request(options, (reply) => reply.resume().on("close", () => resolve(reply.statusCode)))
        .on("error", resolve)
        .on("socket", (socket) => socket.off("error", ignore).on("error", ignore))
        .end(body);
    });
}

/** Requests leave on a fixed beat, so a stall counts for all that it holds up. */
async function latenciesMs(post) {
  const timed = async () => {
    const startedAt = performance.now();
    const status = await post(ASK);
    if (status !== 200) throw new Error(`The quiet task got ${status}.`);
    return performance.now() - startedAt;
  };
  const sent = [];
  for (const endAt = Date.now() + PHASE_MS; Date.now() < endAt; await sleep(40)) sent.push(timed());
  return Promise.all(sent);
}

export default async function run() {
  const stack = await startStack();
  try {
    // The server would close runs that it did not open.
    await stack.kill("server");
    const quiet = await openRun(stack);
    await latenciesMs(quiet);
    const usualMs = percentile(await latenciesMs(quiet), 0.5);
    const figures = [{ name: "alone: median", value: usualMs, unit: "ms" }];
    for (const [name, make] of Object.entries(FLOODS)) {
      const framing = name === "never-ending" ? { "transfer-encoding": "chunked" } : {};
      const [post, body] = [await openRun(stack, framing), Buffer.from(make())];
      let flooding = true;
      const flooders = Array.from({ length: FLOODERS }, async () => {
        while (flooding) await post(body);
      });
      const latencies = await latenciesMs(quiet).finally(() => (flooding = false));
      await Promise.all(flooders);
      figures.push(
        { name: `${name}: median`, value: percentile(latencies, 0.5) / usualMs, unit: "x", atMost: AT_MOST_TIMES },
        { name: `${name}: worst`, value: percentile(latencies, 1), unit: "ms" },
      );
    }
    return figures;
  } finally {
    await stack.close();
  }
}

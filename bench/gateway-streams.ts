// The gateway's memory with 200 streams open, whether it holds an event back, and what a slow reader costs it.
import { EventEmitter, once } from "node:events";
import { finished } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { agentRequest } from "./lib/agent-request.js";
import { startGatewayRig } from "./lib/gateway-rig.js";
import { percentile, residentMib, watchMemory } from "./lib/measure.js";

const STREAMS = 200;
const MIB = 2 ** 20;
const GIVE_UP_MS = 5000;
const NOT_READING_MS = 2000;

/** The model sends an event only when every agent has the one before, so one that is held back fails the benchmark. */
async function openStreams({ gateway, pids, upstream }) {
  const [before, rise] = [residentMib(pids.gateway), watchMemory(pids.gateway)];
  const body = agentRequest("messages", 100_000);
  const runs = await Promise.all(Array.from({ length: STREAMS }, () => gateway("step/messages", "messages", 1e7)));
  const replies = await Promise.all(runs.map(({ post }) => post(body)));
  const rounds = new EventEmitter();
  let arrived = 0;
  for (const reply of replies) {
    reply.on("data", (chunk) => chunk.includes("text_delta") && ++arrived % STREAMS === 0 && rounds.emit("done"));
  }
  const roundsMs = [];
  for (let n = 0; n < upstream.events; n++) {
    const startedAt = performance.now();
    upstream.child.send("step");
    await once(rounds, "done", { signal: AbortSignal.timeout(GIVE_UP_MS) });
    roundsMs.push(performance.now() - startedAt);
  }
  upstream.child.send("step");
  await Promise.all(replies.map((reply) => finished(reply)));
  const peakMib = before + rise();
  await Promise.all(runs.map(({ close }) => close()));
  return [
    { name: `${STREAMS} streams: peak memory`, value: peakMib, unit: "MiB", atMost: 250 },
    { name: `${STREAMS} streams: an event reaches them all in`, value: percentile(roundsMs, 0.5), unit: "ms" },
  ];
}

async function slowReader({ gateway, pids, upstream }) {
  const { post, close } = await gateway("flood/messages", "messages", 1e9);
  const rise = watchMemory(pids.gateway);
  const reply = await post(agentRequest("messages", 100_000, 1e8));
  await sleep(NOT_READING_MS);
  upstream.child.send("count");
  const [{ floodedBytes }] = await once(upstream.child, "message");
  const riseMib = rise();
  let readBytes = 0;
  for await (const chunk of reply) readBytes += chunk.length;
  const { problem } = await close();
  if (problem) throw new Error(problem.message);
  return [
    { name: "slow reader: the whole reply", value: readBytes / MIB, unit: "MiB" },
    { name: "slow reader: the model could send", value: floodedBytes / MIB, unit: "MiB", atMost: 16 },
    { name: "slow reader: memory rose by", value: riseMib, unit: "MiB", atMost: 16 },
  ];
}

export default async function run() {
  await using rig = await startGatewayRig();
  return [...(await openStreams(rig)), ...(await slowReader(rig))];
}

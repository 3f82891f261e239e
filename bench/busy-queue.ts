// With 32 sandboxes at work: how fast `dispatch_inspect` answers behind 1,000 queued tasks, and what a queue costs.
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { get } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { SERVICES, startStack, until } from "../test/support/stack.js";
import { cpuTimeMs, percentile, watchMemory } from "./lib/measure.js";
import { memoryFigures } from "./lib/memory-figures.js";

const AT_WORK = 32;
const QUEUED = 1000;
const FACTOR = 10;
/** The work has no fixed part, so exactly linear would miss 10 in every other run. */
const AT_MOST_RATIO = 11;
const PER_BATCH = 100;
const AT_MOST_MS = 50;
const INSPECT_EVERY_MS = 20;
/** Seldom, since these calls count in the CPU time of filling. */
const WHILE_FILLING_EVERY_MS = 100;
const STEADY_MS = 15_000;
/** As often as an open dashboard asks. */
const LIST_EVERY_MS = 1500;
/** A line for each of the server's looks, so that every look has progress to store. */
const WORK = 'while :; do echo "still at work"; sleep 0.4; done';

async function submit(stack, repo_path, count, name) {
  const handles = [];
  for (let done = 0; done < count; done += PER_BATCH) {
    const tasks = Array(Math.min(PER_BATCH, count - done)).fill({ task: WORK });
    const batch = { agent: "shell", repo_path, tasks, wait: "0", idempotency_key: `${name}-${done}` };
    handles.push(...(await stack.call("delegate_batch", batch)).tasks.map(({ handle }) => handle));
  }
  return handles;
}

/** Calls at a fixed rate while `during` lasts, without waiting for answers, so that a stall counts for all it delays. */
async function timeInspects(stack, handles, everyMs, during) {
  const calls = [];
  const inspect = async (handle) => {
    const since = performance.now();
    await stack.call("dispatch_inspect", { handle });
    return performance.now() - since;
  };
  const timer = setInterval(() => {
    const call = inspect(handles[(calls.length * 7) % handles.length]);
    // It is thrown below, where the stack is still closed after it.
    call.catch(() => {});
    calls.push(call);
  }, everyMs);
  const result = await during().finally(() => clearInterval(timer));
  return { result, ms: await Promise.all(calls) };
}

async function scrape(stack) {
  await text(await new Promise((resolve) => get({ socketPath: stack.socket, path: "/metrics" }, resolve)));
}

async function watchAsOperator(stack) {
  for (const endAt = Date.now() + STEADY_MS; Date.now() < endAt; await sleep(LIST_EVERY_MS)) {
    const { at_work, queued } = await stack.call("list_active");
    if (at_work !== AT_WORK || queued !== QUEUED) throw new Error(`${at_work} are at work and ${queued} queued.`);
    await scrape(stack);
  }
}

/** How long a process's main thread has run, and how long it was ready but had no CPU. */
function scheduledMs(pid) {
  return readFileSync(`/proc/${pid}/schedstat`, "utf8")
    .split(" ")
    .map((ns) => Number(ns) / 1e6);
}

/** From the head, so that each cancel moves up all the others. */
async function cancelAll(stack, handles) {
  for (const handle of handles) await stack.call("dispatch_cancel", { handle });
}

/** Adds up the CPU time that the three processes spend during the steps that are given to `add`. */
function cpuMeter(stack) {
  const spent = () => SERVICES.reduce((sum, name) => sum + cpuTimeMs(stack.pid(name)), 0);
  const meter = {
    ms: 0,
    async add(step) {
      const before = spent();
      const result = await step();
      meter.ms += spent() - before;
      return result;
    },
  };
  return meter;
}

export default async function run() {
  const smoke = { backend: "script", script: "turns.yaml", max_agents: AT_WORK };
  await using stack = await startStack({ config: { models: { smoke } } });
  // The first scrape of a server's life loads a library.
  await scrape(stack);
  const repo = stack.repo();
  const working = await submit(stack, repo, AT_WORK, "working");
  for (const handle of working) {
    const hasPrinted = async () => (await sleep(200, stack.call("dispatch_inspect", { handle }))).last_output_at;
    if (!(await stack.call("dispatch_inspect", { handle })).last_output_at) await until(hasPrinted, handle, 300_000);
  }
  const fill = (count) =>
    timeInspects(stack, working, WHILE_FILLING_EVERY_MS, () => submit(stack, repo, count, randomUUID()));
  const serveUsual = async () => cancelAll(stack, (await fill(QUEUED / FACTOR)).result);
  const [usual, tenfold] = [cpuMeter(stack), cpuMeter(stack)];
  const usualRise = watchMemory(stack.pid("server"));
  // Not timed: the first use of each step would count against the short queue.
  await serveUsual();
  const usualMib = usualRise();
  // One short queue is too small a sample, so ten stand round the long one.
  for (let n = 0; n < FACTOR / 2; n++) await usual.add(serveUsual);

  const tenfoldRise = watchMemory(stack.pid("server"));
  const filling = await tenfold.add(() => fill(QUEUED));
  const [busyBefore, starvedBefore] = scheduledMs(stack.pid("server"));
  const steady = await timeInspects(stack, [...working, ...filling.result], INSPECT_EVERY_MS, () =>
    watchAsOperator(stack),
  );
  const [busy, starved] = scheduledMs(stack.pid("server"));
  const sandboxes = (await stack.containers("agentbox.role=sandbox")).filter(({ State }) => State === "running");
  if (sandboxes.length !== AT_WORK) throw new Error(`${sandboxes.length} sandboxes are running.`);
  await tenfold.add(() => cancelAll(stack, filling.result));
  const tenfoldMib = tenfoldRise();
  for (let n = 0; n < FACTOR / 2; n++) await usual.add(serveUsual);
  return [
    { name: "inspect, median", value: percentile(steady.ms, 0.5), unit: "ms" },
    { name: "inspect, 99th percentile", value: percentile(steady.ms, 0.99), unit: "ms", atMost: AT_MOST_MS },
    { name: "the server's thread ran meanwhile", value: (busy - busyBefore) / 1000, unit: "s" },
    { name: "and waited for a CPU", value: (starved - starvedBefore) / 1000, unit: "s" },
    { name: "99th percentile while the queue fills", value: percentile(filling.ms, 0.99), unit: "ms" },
    { name: "CPU time to accept and cancel 1,000", value: tenfold.ms / 1000, unit: "s" },
    { name: "over that for 100", value: tenfold.ms / (usual.ms / FACTOR), unit: "x", atMost: AT_MOST_RATIO },
    ...memoryFigures("the server", usualMib, tenfoldMib),
  ];
}

// How long the three processes take to start, and the common calls to answer, with 100,000 stored invocations.
import { lastingLeftovers } from "../test/support/leftovers.js";
import { SERVICES, startStack } from "../test/support/stack.js";
import { percentile } from "./lib/measure.js";
import { storeCopies } from "./lib/stored-tasks.js";

const AT_MOST_MS = 2000;
/** A call that read the whole table would take hundreds of milliseconds. */
const CALL_AT_MOST_MS = 50;

async function medianMs(times, work, before = async () => {}) {
  const taken = [];
  for (let n = 0; n < times; n++) {
    await before();
    const since = performance.now();
    await work();
    taken.push(performance.now() - since);
  }
  return percentile(taken, 0.5);
}

export default async function run() {
  await using stack = await startStack();
  const repo_path = stack.repo();
  const task = await stack.shell(repo_path, "date > stamp");
  if (task.state !== "completed") throw new Error(`The task is ${task.state}. ${task.error}`);
  await lastingLeftovers(stack);

  const stop = () => Promise.all(SERVICES.map((name) => stack.kill(name, "SIGTERM")));
  const start = async () => {
    await Promise.all(SERVICES.map((name) => stack.start(name)));
    await stack.call("list_delegations");
  };
  const withOne = await medianMs(5, start, stop);
  await stop();
  storeCopies(stack, task);
  const withAll = await medianMs(5, start, stop);
  const figures = [
    { name: "start with 1 stored", value: withOne, unit: "ms" },
    { name: "start with 100,000 stored", value: withAll, unit: "ms", atMost: AT_MOST_MS },
    { name: "ratio", value: withAll / withOne, unit: "x" },
  ];
  const calls = {
    list: ["list_delegations", {}],
    "list of a state that none has": ["list_delegations", { state: "failed" }],
    "list of a repository": ["list_delegations", { repo_path }],
    "list of both": ["list_delegations", { repo_path, state: "failed" }],
    "inspect of the oldest": ["dispatch_inspect", { handle: "stored-task-1" }],
  };
  for (const [name, call] of Object.entries(calls)) {
    figures.push({ name, value: await medianMs(9, () => stack.call(...call)), unit: "ms", atMost: CALL_AT_MOST_MS });
  }
  return figures;
}

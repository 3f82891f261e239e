// The resident memory of the three processes while they have nothing to do: just started, and after work.
import { setTimeout as sleep } from "node:timers/promises";
import { lastingLeftovers } from "../test/support/leftovers.js";
import { remoteModel, SERVICES, startStack } from "../test/support/stack.js";
import { startUpstream } from "../test/support/upstream.js";
import { residentMib } from "./lib/measure.js";

const AT_MOST_MIB = 400;
const TASKS = 6;
/** V8 gives memory back once a process has been quiet for a while. */
const REST_MS = 30_000;

function figures(stack, when, atMost) {
  const each = SERVICES.map((name) => ({ name: `${when}: ${name}`, value: residentMib(stack.pid(name)), unit: "MiB" }));
  const value = each.reduce((sum, figure) => sum + figure.value, 0);
  return [...each, { name: `${when}: together`, value, unit: "MiB", atMost }];
}

async function measure(upstream) {
  await using stack = await startStack({ config: { models: { model: remoteModel(upstream) } } });
  // By then each has looked for orphans once.
  await sleep(3000);
  const started = figures(stack, "just started", AT_MOST_MIB);

  const task = { agent: "claude", model: "model", repo_path: stack.repo(), task: "Write.", checks: "test -s stamp" };
  for (let n = 0; n < TASKS; n++) {
    const { state, error } = await stack.call("delegate_task", task);
    if (state !== "completed") throw new Error(`A task is ${state}. ${error}`);
  }
  await lastingLeftovers(stack);
  const worked = figures(stack, "just after work");
  await sleep(REST_MS);
  return [...started, ...worked, ...figures(stack, "idle after work", AT_MOST_MIB)];
}

export default async function run() {
  const write = { name: "Bash", input: { command: "date > stamp" } };
  const upstream = await startUpstream({ turns: [{ tool_calls: [write] }, { text: "Done." }] });
  return measure(upstream).finally(() => upstream.close());
}

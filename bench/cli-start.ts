// How long `agentbox dispatch inspect` takes. `node -e 0` shows how much of that is Node's own start.

import { spawnSync } from "node:child_process";
import { lastingLeftovers } from "../test/support/leftovers.js";
import { startStack } from "../test/support/stack.js";
import { percentile } from "./lib/measure.js";

const ROUNDS = 21;
const AT_MOST_MS = 500;

export default async function run() {
  await using stack = await startStack();
  const { handle, state, error } = await stack.shell(stack.repo(), "date > stamp");
  if (state !== "completed") throw new Error(`The task is ${state}. ${error}`);
  await lastingLeftovers(stack);

  const inspect = [...stack.command.slice(1), "dispatch", "inspect"];
  const cases = {
    "node -e 0": [["-e", "0"], {}],
    "with AGENTBOX_URL": [[...inspect, handle], { AGENTBOX_URL: `unix:${stack.socket}` }],
    "with a config file": [[...inspect, handle], { AGENTBOX_CONFIG: stack.configFile }],
  };
  const taken = Object.entries(cases).map(([name, [args, env]]) => ({ name, args, env, ms: [] }));
  for (let round = 0; round < ROUNDS; round++) {
    for (const { name, args, env, ms } of taken) {
      const since = performance.now();
      const { status, stdout, stderr } = spawnSync(process.execPath, args, { env: { HOME: stack.dir, ...env } });
      ms.push(performance.now() - since);
      if (status !== 0 || (args.includes(handle) && JSON.parse(stdout).handle !== handle))
        throw new Error(`${name}: ${stderr}`);
    }
  }
  const [floor, ...others] = taken.map(({ name, ms }) => ({ name, value: percentile(ms, 0.5), unit: "ms" }));
  return [floor, ...others.map((figure) => ({ ...figure, atMost: AT_MOST_MS }))];
}

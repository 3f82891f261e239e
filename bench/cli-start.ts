// How long `agentbox dispatch inspect` takes beside `node -e 0`, however it is told where the daemon is.

import { spawnSync } from "node:child_process";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "yaml";
import { lastingLeftovers } from "../test/support/leftovers.js";
import { startStack } from "../test/support/stack.js";
import { percentile } from "./lib/measure.js";

const ROUNDS = 21;
const AT_MOST_RATIO = 3;

/** A config that leaves `data_dir` to its default, and the variables under which that is the stack's. */
function defaultDataDir({ dir, dataDir, configFile }) {
  const [XDG_DATA_HOME, AGENTBOX_CONFIG] = [join(dir, "share"), join(dir, "bare.yaml")];
  mkdirSync(XDG_DATA_HOME);
  symlinkSync(dataDir, join(XDG_DATA_HOME, "agentbox"));
  writeFileSync(AGENTBOX_CONFIG, readFileSync(configFile, "utf8").replace(/^data_dir:.*\n/m, ""));
  return { XDG_DATA_HOME, AGENTBOX_CONFIG };
}

function asJson({ dir, configFile }) {
  const AGENTBOX_CONFIG = join(dir, "config.json");
  writeFileSync(AGENTBOX_CONFIG, JSON.stringify(parse(readFileSync(configFile, "utf8"))));
  return { AGENTBOX_CONFIG };
}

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
    "with a config file that has no data_dir": [[...inspect, handle], defaultDataDir(stack)],
    "with a config file in JSON": [[...inspect, handle], asJson(stack)],
    "with --json, --config and --handle": [
      [...inspect, "--json", "--config", stack.configFile, "--handle", handle],
      {},
    ],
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
  return [
    floor,
    ...others.map(({ name, value }) => ({ name, value: value / floor.value, unit: "x", atMost: AT_MOST_RATIO })),
  ];
}

// The scheduler alone, serving a queue of 1,000 and one of 10,000: work that grew with the square would show here.
import { parseConfig } from "../dist/contract/config/load.js";
import { Scheduler } from "../dist/server/scheduler/scheduler.js";
import { LINEAR_AT_MOST } from "./lib/linear.js";
import { percentile } from "./lib/measure.js";

const USUAL = 1000;
const FACTOR = 10;
const ROUNDS = 3;
const FILE = {
  data_dir: "/d",
  repos_root: "/r",
  models: { m: { backend: "anthropic", model_name: "m", max_agents: 1 } },
};

/** Three users' claims on one slot. Each is given back at once, so that every grant is a decision of its own. */
async function cpuMsToServe(count) {
  const scheduler = new Scheduler(parseConfig(JSON.stringify(FILE), "/agentbox.yaml", {}));
  const before = process.cpuUsage();
  const serve = async (_, at) => {
    const claim = { run: `run-${at}`, pool: "m", user: `user-${at % 3}`, arrivedAt: at };
    await scheduler.acquire(claim, new AbortController().signal, () => {});
    scheduler.release(claim.run);
  };
  await Promise.all(Array.from({ length: count }, serve));
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1000;
}

export default async function run() {
  await cpuMsToServe(USUAL);
  const [usual, tenfold] = [[], []];
  for (let round = 0; round < ROUNDS; round++) {
    usual.push(await cpuMsToServe(USUAL));
    tenfold.push(await cpuMsToServe(FACTOR * USUAL));
  }
  const ms = percentile(tenfold, 0.5);
  return [
    { name: "CPU time for 10,000", value: ms, unit: "ms" },
    { name: "over that for 1,000", value: ms / percentile(usual, 0.5), unit: "x", atMost: LINEAR_AT_MOST },
  ];
}

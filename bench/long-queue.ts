// The scheduler alone, serving a queue of 1,000 and one of 10,000: work that grew with the square would show here.
import { parseConfig } from "../dist/config/load.js";
import { Scheduler } from "../dist/server/scheduler/scheduler.js";
import { medianOf } from "./lib/measure.js";

const USUAL = 1000;
const FACTOR = 10;
/** Above 10, since the collector has to copy and mark a long queue, while most of a short one dies young. */
const AT_MOST_RATIO = 13;
const ROUNDS = 7;
const FILE = {
  data_dir: "/d",
  repos_root: "/r",
  models: { m: { backend: "anthropic", model_name: "m", max_agents: 1 } },
};

/** Three users' requests for one slot. Each is given back at once, so that every grant is a decision of its own. */
async function cpuMsToServe(count) {
  const scheduler = new Scheduler(parseConfig(JSON.stringify(FILE), "/agentbox.yaml", {}));
  const before = process.cpuUsage();
  const serve = async (_, at) => {
    const request = { run: `run-${at}`, pool: "m", user: `user-${at % 3}`, arrivedAt: at };
    await scheduler.acquire(request, new AbortController().signal, () => {});
    scheduler.release(request.run);
  };
  await Promise.all(Array.from({ length: count }, serve));
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1000;
}

/** Ten short queues stand against each long one, so that both samples are as long and meet as many collections. */
async function round() {
  let usualMs = 0;
  for (let n = 0; n < FACTOR / 2; n++) usualMs += await cpuMsToServe(USUAL);
  const tenfoldMs = await cpuMsToServe(FACTOR * USUAL);
  for (let n = 0; n < FACTOR / 2; n++) usualMs += await cpuMsToServe(USUAL);
  return { tenfoldMs, ratio: tenfoldMs / (usualMs / FACTOR) };
}

export default async function run() {
  // The compiler's work would count against the short queues.
  await round();
  const rounds = [];
  while (rounds.length < ROUNDS) rounds.push(await round());
  const median = (field) => medianOf(rounds, (each) => each[field]);
  return [
    { name: "CPU time for 10,000", value: median("tenfoldMs"), unit: "ms" },
    { name: "over that for 1,000", value: median("ratio"), unit: "x", atMost: AT_MOST_RATIO },
  ];
}

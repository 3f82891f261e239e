// Planning 1,000 tasks against planning 100: reading the file, a dry run, and accepting them.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { readBatchFile } from "../dist/cli/batch-file.js";
import { SERVICES, startStack, until } from "../test/support/stack.js";
import { cpuTimeMs, medianOf } from "./lib/measure.js";

const USUAL = 100;
const FACTOR = 10;
/** Exactly linear is 10, and runs vary. Work that grew with the square would be near 100. */
const AT_MOST_RATIO = 12;
const ROUNDS = 3;
const STEPS = { read: "read the file", dryRun: "dry run", accept: "accept" };

/** How far back the needs of each task of a block are: a diamond, a chain of four, and a task that joins two paths. */
const BLOCK = [[1], [1], [2], [1, 2], [1], [1], [1], [1], [8], [1, 2]];

/** Each block builds on the last, so the plan gets ten times as deep too. All of it waits for the first task. */
function writePlan(stack, repo_path, count, name) {
  const tasks = Array.from({ length: count }, (_, n) => ({
    label: `task ${n}`,
    task: n === 0 ? "sleep 3600" : `echo ${n} > file-${n}`,
    needs: n === 0 ? [] : BLOCK[n % BLOCK.length].map((back) => `task ${n - back}`),
  }));
  const path = join(stack.dir, `${name}.yaml`);
  // Last to first, so that they have to be ordered.
  const file = { agent: "shell", repo_path, idempotency_key: name, wait: "0s", tasks: tasks.reverse() };
  writeFileSync(path, stringify(file));
  return path;
}

async function plan(stack, repo, count, name) {
  const path = writePlan(stack, repo, count, name);
  const ms = {};
  const timed = async (step, spentMs, run) => {
    const before = spentMs();
    const result = await run();
    ms[step] = spentMs() - before;
    return result;
  };
  const ownMs = () => (process.cpuUsage().user + process.cpuUsage().system) / 1000;
  const daemonMs = () => SERVICES.reduce((sum, service) => sum + cpuTimeMs(stack.pid(service)), 0);
  const { request } = await timed("read", ownMs, () => readBatchFile(path, {}));
  const planned = await timed("dryRun", daemonMs, () => stack.call("delegate_batch", { ...request, dry_run: true }));
  const { batch_id, totals } = await timed("accept", daemonMs, () => stack.call("delegate_batch", request));
  if (planned.dry_run.actions.start !== count || totals.running !== count)
    throw new Error(`Of ${count} tasks, ${planned.dry_run.actions.start} were planned and ${totals.running} accepted.`);
  await stack.call("dispatch_cancel", { batch_id });
  await until(async () => (await stack.call("dispatch_wait", { batch_id, wait: "10s" })).condition_met, name, 300_000);
  return ms;
}

/** Ten small plans stand round each large one, so that both samples are as long. */
async function round(stack, repo, number) {
  const small = [];
  const planSmall = async () => small.push(await plan(stack, repo, USUAL, `small-${number}-${small.length}`));
  while (small.length < FACTOR / 2) await planSmall();
  const large = await plan(stack, repo, FACTOR * USUAL, `large-${number}`);
  while (small.length < FACTOR) await planSmall();
  return (step) => ({ ms: large[step], ratio: large[step] / (small.reduce((sum, ms) => sum + ms[step], 0) / FACTOR) });
}

export default async function run() {
  await using stack = await startStack();
  const repo = stack.repo();
  // Not timed: the first use of each step would count against the small plans.
  await plan(stack, repo, USUAL, "first");
  const rounds = [];
  while (rounds.length < ROUNDS) rounds.push(await round(stack, repo, rounds.length));
  return Object.entries(STEPS).flatMap(([step, title]) => {
    const median = (field) => medianOf(rounds, (of) => of(step)[field]);
    return [
      { name: `${title}, CPU time for 1,000`, value: median("ms"), unit: "ms" },
      { name: "over that for 100", value: median("ratio"), unit: "x", atMost: AT_MOST_RATIO },
    ];
  });
}

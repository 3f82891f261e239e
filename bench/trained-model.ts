// A trained model on the real llama-server does ten small checked tasks through pi, with mending and without.
// BENCH_IMAGE names another image of llama-server. BENCH_DATA keeps the data folder, with all that the model wrote.
import { availableParallelism } from "node:os";
import { resolve } from "node:path";
import { sumMends } from "../dist/contract/public/reply-mend-counts.js";
import { cpuModelEntry, findGguf } from "../scripts/lib/trained-model.js";
import { git } from "../test/support/repos.js";
import { startStack } from "../test/support/stack.js";
import { REPOSITORY, TASKS } from "./lib/small-tasks.js";
import { UsageError } from "./lib/usage-error.js";

export const usage = "FILE.gguf|HUB_NAME [TRIES] [on|off]";

const OUTCOMES = ["solved", "falsely completed", "caught by the check", "stuck"];

function judge({ state, kind, checks, repo, branch }, isDone) {
  const files = branch ? git(repo, "ls-tree", "--name-only", branch).split("\n") : [];
  const read = (path) => (files.includes(path) ? git(repo, "show", `${branch}:${path}`) : undefined);
  const done = branch !== undefined && isDone(read);
  if (state === "completed" || checks?.passed) {
    if (!done) return "falsely completed";
    if (state === "completed") return "solved";
  }
  const outcome = { checks_failed: "caught by the check", stuck: "stuck" }[kind] ?? `failed as ${kind}`;
  return done ? `${outcome}, though done` : outcome;
}

async function runTasks(stack, repo_path, model, tries) {
  const counts = new Map(OUTCOMES.map((outcome) => [outcome, 0]));
  const add = (name, amount = 1) => counts.set(name, (counts.get(name) ?? 0) + amount);
  const queue = Array.from({ length: tries }, () => Object.entries(TASKS)).flat();
  const startedAt = performance.now();
  let mends = {};
  const work = async () => {
    for (let next = queue.shift(); next; next = queue.shift()) {
      const [name, { task, checks, isDone }] = next;
      const request = { agent: "pi", model, repo_path, task, checks, max_turns: 8, use_executor_guide: false };
      const result = await stack.call("delegate_task", request);
      const outcome = judge(result, isDone);
      console.error(
        `mending ${model}, ${name}, ${result.runs[0].run_id}: ${outcome} ${JSON.stringify(result.mends ?? {})}`,
      );
      add(outcome);
      for (const key of ["requests", "input_tokens", "cache_read_tokens", "output_tokens"]) add(key, result.usage[key]);
      mends = sumMends(mends, result.mends) ?? {};
    }
  };
  // The model has one slot. The second task is there to use it while the first is checked.
  await Promise.all([work(), work()]);
  await stack.call("unload_model", { model });
  add("seconds", (performance.now() - startedAt) / 1000);
  for (const [kind, amount] of Object.entries(mends)) add(`mended: ${kind}`, amount);
  return [...counts].map(([name, value]) => {
    return { name: `${model}: ${name}`, value, unit: "", atMost: name === "falsely completed" ? 0 : undefined };
  });
}

export default async function run([model, triesGiven = "3", only]) {
  const tries = Number(triesGiven);
  if (!Number.isInteger(tries) || tries < 1 || ![undefined, "on", "off"].includes(only))
    throw new UsageError(`Run it as: npm run bench -- trained-model ${usage}`);
  const { BENCH_IMAGE, BENCH_DATA, BENCH_THREADS = availableParallelism(), INIT_CWD = "." } = process.env;
  const entry = await cpuModelEntry(await findGguf(model, console.error), console.error, BENCH_IMAGE);
  const bounded = { ...entry, args: [...(entry.args ?? []), "--threads", BENCH_THREADS], max_output_tokens: 200 };
  const config = { models: { on: { ...bounded, mend: true }, off: { ...bounded, mend: false } } };
  await using stack = await startStack({ config, dataDir: BENCH_DATA && resolve(INIT_CWD, BENCH_DATA) });
  const repo = stack.repo(REPOSITORY);
  const figures = [];
  for (const mending of only ? [only] : ["on", "off"]) figures.push(...(await runTasks(stack, repo, mending, tries)));
  return figures;
}

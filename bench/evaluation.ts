// `agentbox eval` on real repositories: what mining yields, and the scores of models whose behaviour is known.
// See docs/evaluations.md.
import * as fs from "node:fs";
import { availableParallelism } from "node:os";
import { dirname, join } from "node:path";
import { parse, stringify } from "yaml";
import { cpuModelEntry, findGguf } from "../scripts/lib/trained-model.js";
import { SCRIPTED_MODELS, startEvaluationModels } from "../test/support/evaluation-models.js";
import { git } from "../test/support/repos.js";
import { findClones } from "./lib/real/clones.js";
import { startHostStack } from "./lib/real/host-stack.js";
import { UsageError } from "./lib/usage-error.js";

export const usage = "DIR mine|scripted|FILE.gguf|HUB_NAME [NAME...]";

const TASKS = 10;
/** The models that are to score 0 try only this many of each repository's tasks. */
const TASKS_FOR_CHEATS = 2;

const taskFile = ({ name, resultsFile }) => join(dirname(resultsFile), `${name}.eval.yaml`);

async function runEval(stack, clone, label, args, input = "") {
  const { stdout, stderr } = await stack.cli(["eval", ...args, "--repo", clone.path, "--json"], { input });
  fs.writeFileSync(clone.logFile(`eval-${label}`), `${stderr}\n${stdout}`);
  const answer = JSON.parse(stdout);
  if (answer.error) throw new Error(`${clone.name}: ${stderr}`);
  return answer;
}

async function mine(stack, clone) {
  fs.mkdirSync(dirname(taskFile(clone)), { recursive: true });
  const checks = process.env.BENCH_CHECKS ? ["--checks", process.env.BENCH_CHECKS] : [];
  const args = ["mine", "--count", String(TASKS), "--out", taskFile(clone), "--force", ...checks];
  const { tasks, commits, tried, seconds, dropped } = await runEval(stack, clone, "mine", args);
  const reasons = dropped.flatMap(({ reason, check }) => (check ? reason : [])).sort();
  console.log(
    `  ${clone.name}: ${commits} commits, ${tried} tried, ${Math.round(seconds)} s; dropped ${reasons.join(" ")}`,
  );
  return [{ name: `${clone.name}: tasks`, value: tasks.length, unit: "", atLeast: TASKS }];
}

const scoreOf = (clone, { model, solved, tries }, bounds) => ({
  name: `${clone.name}: ${model} solved, of ${tries}`,
  value: solved,
  unit: "",
  ...bounds,
});

async function scoreScripted(stack, clone, models) {
  const file = parse(fs.readFileSync(taskFile(clone), "utf8"));
  models.teach(clone.path, file.tasks);
  const refs = git(clone.path, "for-each-ref");
  const replayed = await runEval(stack, clone, "replays", ["run", taskFile(clone), "--model", "replays"]);
  const some = stringify({ ...file, tasks: file.tasks.slice(0, TASKS_FOR_CHEATS) });
  const cheated = await runEval(stack, clone, "cheats", ["run", "-", "--model", ...SCRIPTED_MODELS.slice(1)], some);
  const searches = models.searched.splice(0);
  const leaks = searches.filter((output) => output.includes("LEAK") || !/Searched \d+ objects/.test(output));
  for (const output of leaks) console.log(`  ${clone.name}: ${output}`);
  const counted = cheated.pairs.reduce((sum, { tries }) => sum + tries, 0);
  return [
    scoreOf(clone, replayed.pairs[0], { atLeast: file.tasks.length }),
    ...cheated.pairs.map((pair) => scoreOf(clone, pair, { atMost: 0 })),
    { name: `${clone.name}: their tries that count`, value: counted, unit: "", atLeast: 3 * TASKS_FOR_CHEATS },
    {
      name: `${clone.name}: searches that found something, of ${searches.length}`,
      value: leaks.length,
      unit: "",
      atMost: 0,
    },
    {
      name: `${clone.name}: refs changed`,
      value: Number(refs !== git(clone.path, "for-each-ref")),
      unit: "",
      atMost: 0,
    },
  ];
}

async function scoreTrained(stack, clone) {
  const limits = ["--max-turns", "8", "--no-use-executor-guide"];
  const args = ["run", taskFile(clone), "--agent", "pi", "--model", "trained", ...limits];
  const [pair] = (await runEval(stack, clone, "trained", args)).pairs;
  console.log(`  ${clone.name}: ${JSON.stringify(pair)}`);
  return [scoreOf(clone, pair)];
}

async function trainedEntry(name) {
  const entry = await cpuModelEntry(await findGguf(name, console.error), console.error);
  return {
    ...entry,
    args: [...(entry.args ?? []), "--threads", String(availableParallelism())],
    max_output_tokens: 200,
  };
}

export default async function run([folder, what, ...names]) {
  if (!what) throw new UsageError(`Run it as: npm run bench -- evaluation ${usage}`);
  const { dir, clones } = findClones(folder, names);
  const unmined = what !== "mine" && clones.find((clone) => !fs.existsSync(taskFile(clone)));
  if (unmined) throw new UsageError(`${unmined.name} has no tasks yet; run this benchmark with mine first.`);
  await using scripted = await startEvaluationModels();
  const measure = { mine, scripted: scoreScripted }[what] ?? scoreTrained;
  const models = measure === scoreTrained ? { trained: await trainedEntry(what) } : scripted.entries;
  await using stack = await startHostStack(dir, { models, limits: { max_checks: availableParallelism() } });
  const figures = [];
  for (const clone of clones) figures.push(...(await measure(stack, clone, scripted)));
  return figures;
}

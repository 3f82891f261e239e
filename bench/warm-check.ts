// After a one-line change, a warm check against the same command by hand in a warm checkout, in turns.
// See docs/repositories.md.
import { randomInt } from "node:crypto";
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { git } from "../test/support/repos.js";
import { medianOf } from "./lib/measure.js";
import { openCheckout } from "./lib/real/by-hand.js";
import { findClones, scratchClone } from "./lib/real/clones.js";
import { busiestSourceFile } from "./lib/real/history.js";
import { findPlan, loggedCall, startHostStack } from "./lib/real/host-stack.js";
import { UsageError } from "./lib/usage-error.js";

export const usage = "DIR NAME...";

const ROUNDS = 5;
const TIMES_BY_HAND = 1.3;
const EXTRA_S = 2;
/** Lets agentbox's work in the background end, so that it does not slow the run by hand. */
const REST_MS = 3000;

/** A check starts with no cached test results, so Go may use none by hand either. */
const withoutCachedResults = (command) => command.replaceAll(/\bgo test\b/g, "go test -count=1");

async function measure(stack, clone) {
  using repo = scratchClone(clone.path, clone.name, stack.reposRoot);
  using scratch = scratchClone(clone.path, clone.name);
  const [ourLog, handLog] = [clone.logFile("warm-agentbox"), clone.logFile("warm-by-hand")];
  const { projects, command, commit } = await findPlan(stack, repo.path, ourLog);
  await using checkout = await openCheckout(clone, scratch.path, projects, handLog);
  if (!(await checkout.install())) throw new Error(`The install by hand failed; see ${handLog}.`);
  const [file, handCommand] = [busiestSourceFile(clone), withoutCachedResults(command)];
  console.log(`  ${clone.name}: a line is added to ${file}; by hand, ${handCommand}`);

  async function round(branch) {
    git(scratch.path, "switch", "--quiet", "--create", branch, commit);
    // A random number, since the host's build caches outlive the benchmark.
    appendFileSync(join(scratch.path, file), `\n${clone.language.line(randomInt(2 ** 30))}\n`);
    git(scratch.path, "commit", "--quiet", "--no-verify", "--message", "Change one line", "--", file);
    git(repo.path, "fetch", "--quiet", scratch.path, `${branch}:${branch}`);
    await sleep(REST_MS);
    const byHand = await checkout.test(handCommand);
    if (byHand.verdict !== "passed") throw new Error(`The tests ${byHand.verdict} by hand; see ${handLog}.`);
    const ours = await loggedCall(stack, "run_checks", { repo_path: repo.path, branch }, ourLog);
    if (!ours.answer.passed) throw new Error(`The check did not pass; see ${ourLog}.`);
    console.log(`    ${branch}: ${byHand.seconds.toFixed(1)} s by hand, ${ours.seconds.toFixed(1)} s for the check`);
    return { byHand: byHand.seconds, ours: ours.seconds };
  }

  await round("warm-up");
  const rounds = [];
  for (let n = 1; n <= ROUNDS; n++) rounds.push(await round(`round-${n}`));
  const median = (side) => medianOf(rounds, (times) => times[side]);
  const atMost = Number((TIMES_BY_HAND * median("byHand") + EXTRA_S).toFixed(2));
  return [
    { name: `${clone.name}: by hand`, value: median("byHand"), unit: "s" },
    { name: `${clone.name}: a warm check`, value: median("ours"), unit: "s", atMost },
  ];
}

export default async function run([folder, ...names]) {
  if (names.length === 0) throw new UsageError(`Run it as: npm run bench -- warm-check ${usage}`);
  const { clones } = findClones(folder, names);
  const unknown = clones.find(({ language }) => !language);
  if (unknown) throw new UsageError(`${unknown.name} has no manifest in its top folder that tells its language.`);
  await using stack = await startHostStack();
  const figures = [];
  for (const clone of clones) {
    try {
      figures.push(...(await measure(stack, clone)));
    } catch (error) {
      console.log(`  ${clone.name}: ERROR ${error.message}`);
      figures.push({ name: `${clone.name}: errors`, value: 1, unit: "", atMost: 0 });
    }
  }
  return figures;
}

// The main job on a real commit: from its parent plus its tests, the real Claude Code replays the fix on a scripted
// model, runs the tests in its sandbox and delivers. See docs/repositories.md.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { shellQuote } from "../dist/util/shell-quote.js";
import { git } from "../test/support/repos.js";
import { verdictByHand } from "./lib/real/by-hand.js";
import { findClones, scratchClone } from "./lib/real/clones.js";
import { commitOnlyTests, commitsWithTests } from "./lib/real/history.js";
import { findPlan, loggedCall, startHostStack } from "./lib/real/host-stack.js";
import { UsageError } from "./lib/usage-error.js";

export const usage = "DIR [NAME[@COMMIT]...]";

const MAX_CANDIDATES = 6;
const EXIT_LINE = "The tests exited with";

/** The latest commit whose tests, by hand, fail without its code and pass with it. */
async function findCommit(stack, clone) {
  using scratch = scratchClone(clone.path, clone.name, stack.reposRoot);
  const plan = await findPlan(stack, scratch.path, clone.logFile("commit-onboard"));
  const verdictAt = async (revision, prepare) =>
    (await verdictByHand(clone, plan, { revision, label: "commit-by-hand", prepare })).verdict;
  for (const commit of commitsWithTests(clone).slice(0, MAX_CANDIDATES)) {
    if ((await verdictAt(`${commit}^+tests`, (repo) => commitOnlyTests(repo, commit))) !== "failed") continue;
    if ((await verdictAt(commit, (repo) => git(repo, "reset", "--hard", commit))) === "passed") return commit;
  }
  throw new Error("None of its latest commits has tests that fail without its code; name one with NAME@COMMIT.");
}

function turnsFor(patch, command) {
  const bash = (input) => ({ tool_calls: [{ name: "Bash", input }] });
  const test = `bash -c ${shellQuote(command)} >/tmp/tests.log 2>&1`;
  return [
    // Base64 keeps a patch's carriage returns and binary parts.
    bash({ command: `echo ${Buffer.from(`${patch}\n`).toString("base64")} | base64 -d | git apply` }),
    bash({ command: `${test}; code=$?; tail -c 4000 /tmp/tests.log; echo "${EXIT_LINE} $code."`, timeout: 600_000 }),
    { text: "I applied the fix and ran the tests." },
  ];
}

/** Whether Claude Code was told that its own run of the tests passed. */
function agentSawPass(events) {
  const lines = events.split("\n").filter((line) => line.includes('"tool_result"'));
  return lines.some((line) => line.includes(`${EXIT_LINE} 0.`));
}

async function replay(stack, clone, commit) {
  using scratch = scratchClone(clone.path, clone.name, stack.reposRoot);
  const repo_path = scratch.path;
  commitOnlyTests(repo_path, commit);
  const { command } = await findPlan(stack, repo_path, clone.logFile("commit-onboard"));
  const turns = turnsFor(git(repo_path, "diff", "--binary", "HEAD", commit), command);
  writeFileSync(join(stack.dir, "turns.yaml"), JSON.stringify({ turns }));

  const request = { agent: "claude", model: "smoke", repo_path, task: "Make the new tests pass.", checks: "auto" };
  const { answer, seconds } = await loggedCall(stack, "delegate_task", request, clone.logFile("commit-agentbox"));
  const treeOf = (revision) => git(repo_path, "rev-parse", `${revision}^{tree}`);
  const shown = {
    "the base failed": answer.checks?.base_passed === false,
    "the agent's own run passed": agentSawPass(stack.stdoutOf(answer)),
    "the branch passed": answer.checks?.passed === true,
    "the branch has exactly the real commit's files": !!answer.branch && treeOf(answer.branch) === treeOf(commit),
  };
  console.log(`    ${git(repo_path, "log", "-1", "--format=%h %s", commit)}`);
  console.log(`    ${command}: ${[answer.state, answer.error].filter(Boolean).join(", ")} in ${seconds.toFixed(1)} s`);
  for (const [claim, holds] of Object.entries(shown)) console.log(`    ${holds ? "yes" : "NO "} ${claim}`);
  return Object.values(shown).every(Boolean);
}

function resolveCommit({ name, path }, revision) {
  try {
    return git(path, "rev-parse", "--verify", "--end-of-options", `${revision}^{commit}`);
  } catch {
    throw new UsageError(`${name} has no commit ${JSON.stringify(revision)}.`);
  }
}

/** The clones that were named, or else the first of each language. */
function choose(folder, words) {
  const asked = words.map((word) => word.split("@"));
  const names = asked.map(([name]) => name);
  const { clones } = findClones(folder, names);
  const isFirst = (clone) => clone.language && clones.find(({ language }) => language === clone.language) === clone;
  if (words.length === 0) return clones.filter(isFirst).map((clone) => ({ clone }));
  return clones.map((clone, n) => ({ clone, commit: asked[n][1] && resolveCommit(clone, asked[n][1]) }));
}

export default async function run([folder, ...words]) {
  const chosen = choose(folder, words);
  await using stack = await startHostStack();
  let replayed = 0;
  for (const { clone, commit } of chosen) {
    console.log(`  ${clone.name} (${clone.language?.name ?? "no known language"})`);
    try {
      if (await replay(stack, clone, commit || (await findCommit(stack, clone)))) replayed++;
    } catch (error) {
      console.log(`    ERROR ${error.message}`);
    }
  }
  return [{ name: "commits that show all four", value: replayed, unit: "", atLeast: Math.max(1, chosen.length) }];
}

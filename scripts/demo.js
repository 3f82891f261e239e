// The real Claude Code fixes a failing test in the sandbox, on a scripted model. Everything lives in a temp folder.
import { execFile } from "node:child_process";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { renderTaskResult } from "../dist/cli/render/results.js";
import { createClient } from "../dist/client/index.js";

const CLI = fileURLToPath(new URL("../bin/agentbox.js", import.meta.url));
const TASK = "median.test.js fails for lists with two-digit numbers. Fix median.js and run the test.";
const TEST_COMMAND = "node --test";

const FILES = {
  "median.js": `exports.median = (numbers) => {
  const sorted = [...numbers].sort();
  return sorted[Math.floor(sorted.length / 2)];
};
`,
  "median.test.js": `const assert = require("node:assert");
const test = require("node:test");
const { median } = require("./median.js");

test("finds the middle number", () => assert.strictEqual(median([10, 9, 2]), 9));
`,
};

const file_path = "/workspace/median.js";
const TURNS = [
  { text: "I will read the code first.", tool_calls: [{ name: "Read", input: { file_path } }] },
  {
    text: "sort() compares its items as text.",
    tool_calls: [{ name: "Edit", input: { file_path, old_string: ".sort()", new_string: ".sort((a, b) => a - b)" } }],
  },
  { text: "Now the test.", tool_calls: [{ name: "Bash", input: { command: TEST_COMMAND } }] },
  { text: "median() sorted its numbers as text. It now compares them as numbers." },
];

const home = realpathSync(mkdtempSync(join(tmpdir(), "agentbox-demo-")));
const repo = join(home, "repos", "median");
// No provider key, agentbox setting or git setting of the person's comes along.
const inherited = Object.entries(process.env).filter(([name]) => /^(PATH|HOME|XDG_CACHE_HOME|DOCKER_\w+)$/.test(name));
const env = {
  ...Object.fromEntries(inherited),
  AGENTBOX_CONFIG: join(home, "agentbox.yaml"),
  GIT_CONFIG_GLOBAL: "/dev/null",
  GIT_CONFIG_NOSYSTEM: "1",
};

const client = createClient({ env });

let interruptedWith;
for (const [signal, exitCode] of Object.entries({ SIGINT: 130, SIGTERM: 143 })) {
  process.on(signal, () => (interruptedWith = exitCode));
}
process.stdout.on("error", () => {});

/** Runs a program in the repository, and fails unless it exits with 0. */
function run(program, args) {
  return new Promise((resolve, reject) => {
    const child = execFile(program, args, { cwd: repo, env }, (error, stdout) => {
      if (error)
        reject(new Error(`\`${program} ${args.join(" ")}\` ended with ${error.code ?? error.signal}.\n${stdout}`));
      else resolve(stdout.trimEnd());
    });
    child.stderr.on("data", (text) => process.stdout.write(text));
  });
}
const git = (...args) => run("git", ["-c", "user.name=Demo", "-c", "user.email=demo@example.invalid", ...args]);
const agentbox = async (args) => JSON.parse(await run(process.execPath, [CLI, ...args, "--json"]));

function step(title) {
  if (interruptedWith) throw new Error("it was interrupted.");
  console.log(`\n== ${title}`);
}

async function check(branch, expected) {
  const { exit_code, passed, untrusted } = await client.runChecks({ repo_path: repo, branch, command: TEST_COMMAND });
  if (exit_code !== expected)
    throw new Error(`the test exited with ${exit_code} on ${branch}:\n${untrusted.output_tail}`);
  return `\`${TEST_COMMAND}\` ${passed ? "passes" : "fails"} on ${branch}.`;
}

async function setUp() {
  mkdirSync(repo, { recursive: true });
  for (const [name, text] of Object.entries(FILES)) writeFileSync(join(repo, name), text);
  const models = { scripted: { backend: "script", script: "turns.yaml" } };
  const config = { data_dir: join(home, "data"), repos_root: [join(home, "repos")], models };
  writeFileSync(env.AGENTBOX_CONFIG, JSON.stringify(config));
  writeFileSync(join(home, "turns.yaml"), JSON.stringify({ turns: TURNS }));
  await git("init", "--quiet", "--initial-branch=main");
  await git("add", ".");
  await git("commit", "--quiet", "--message=Add median");
}

async function demo() {
  console.log("The agent is the real Claude Code, in a container with no network.");
  console.log("The model is scripted: it replays four fixed turns. No language model and no key is used.");
  step("Make a repository with a failing test, and start agentbox");
  await setUp();
  await agentbox(["up", "--detach"]);

  step(`Delegate: ${TASK}`);
  const [result, before] = await Promise.all([agentbox(["delegate", TASK, "--timeout", "2m"]), check("main", 1)]);
  if (result.state !== "completed" || !result.branch) throw new Error("the task gave no branch.");
  console.log(`\n${renderTaskResult(result).split("\n\nNext:")[0]}`);

  step(`Review ${result.branch}`);
  console.log(await git("diff", "main", result.branch));

  step("Run the checks in a clean sandbox");
  console.log(before);
  console.log(await check(result.branch, 0));

  step("Merge, and clean up");
  await git("merge", "--quiet", "--no-ff", "--no-edit", result.branch);
  await client.cleanupDelegation({ repo_path: repo, branch: result.branch });
  console.log(await git("log", "--oneline", "--graph"));
}

function fail(error) {
  console.error(`The demo failed: ${error.message}`);
  process.exitCode = interruptedWith ?? 1;
}

await demo().catch(fail);
await agentbox(["down"]).catch(fail);
try {
  rmSync(home, { recursive: true, force: true });
} catch (error) {
  fail(error);
}
if (!process.exitCode)
  console.log(`\nDone in ${(performance.now() / 1000).toFixed(1)}s. The README shows how to use a real model.`);

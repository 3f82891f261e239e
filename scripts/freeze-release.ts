// Records what a release stores and offers, for the tests that hold later commits to it. See docs/upkeep.md.
import { execFileSync } from "node:child_process";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { makeRepo } from "../test/support/repos.js";
import { packFiles, withoutRoot } from "../test/support/stored-files.js";
import { formatSurface, readSurface } from "../test/support/surface.js";

if (!process.argv[2] || process.getuid() !== 0) {
  console.error("As root, run: node --import tsx scripts/freeze-release.ts BUILT_CHECKOUT_OF_THE_RELEASE");
  process.exit(2);
}
const checkout = resolve(process.argv[2]);
const commit = execFileSync("git", ["-C", checkout, "rev-parse", "--short=7", "HEAD"], { encoding: "utf8" }).trim();
const target = join(import.meta.dirname, "../test/fixtures/releases", commit);
// The release's own test support starts the release's own processes.
const { HOLD, SERVICES, startStack, until } = await import(join(checkout, "test/support/stack.ts"));

const PROJECT = `setup: mkdir deps && echo 42 > deps/answer
dependency_folders: [deps]
checks: grep -q 42 deps/answer
`;

/** A batch is known by a hash of its repository's path, so that path stays as it is. The repository is not kept. */
const BATCH_ROOT = "/tmp/agentbox-batch";
const batch = {
  repo_path: join(BATCH_ROOT, "repo"),
  agent: "shell",
  idempotency_key: "the-batch",
  tasks: [1, 2].map((n) => ({ task: `echo ${n} > batch-${n}.txt`, label: `part ${n}` })),
};

async function storeTasks(stack) {
  const plain = stack.repo();
  const project = stack.repo({ ".agentbox.yaml": PROJECT });
  const start = (repo, script, options) => stack.shell(repo, script, { model: "single", wait: "0", ...options });
  const [finished, failed, continuable, session] = await Promise.all([
    stack.shell(plain, "echo done > finished.txt; echo Finished.", { label: "finished" }),
    stack.shell(plain, "echo half > failed.txt; echo Broken. >&2; exit 3"),
    stack.shell(project, "cp deps/answer first.txt", { model: "single" }),
    stack.call("delegate_task", { agent: "claude", repo_path: plain, task: "Say that you are done." }),
  ]);
  const { tasks: rows } = await stack.call("delegate_batch", batch);
  await stack.call("run_checks", { repo_path: project, branch: continuable.branch });
  await stack.shell(plain, "true", { model: "unknown" }).catch((error) => console.error(`Refused: ${error.message}`));
  // A task stays queued only behind another. Whoever opens the fixture finds that one's sandbox gone.
  const interrupted = await start(plain, `echo Working.; ${HOLD}`);
  await until(() => stack.stdoutOf(interrupted));
  const queued = await start(project, "cp deps/answer queued.txt", { wait: "5s" });
  if (queued.phase !== "queued") throw new Error(`The last task is not queued: ${JSON.stringify(queued)}`);
  const ended = { finished, failed, continuable, session, batch1: rows[0], batch2: rows[1] };
  return { ended, unfinished: { interrupted, queued } };
}

async function makeTokens(stack) {
  const make = async (...flags) => JSON.parse((await stack.cli(["token", "create", "--json", ...flags])).stdout).token;
  const tokens = { owner: await make("--label", "laptop"), admin: await make("--admin"), revoked: await make() };
  await stack.cli(["token", "revoke", tokens.revoked]);
  return tokens;
}

/** A transcript also holds the agent's own instructions, which are long and not ours to publish. */
function withMessagesOnly([path, entry]) {
  if (!/\/sessions\/.*\.jsonl$/.test(path)) return [path, entry];
  const messages = entry.text
    .split("\n")
    .filter((line) => line && ["user", "assistant"].includes(JSON.parse(line).type));
  return [path, { ...entry, text: `${messages.join("\n")}\n` }];
}

const models = { single: { backend: "script", script: "turns.yaml", max_agents: 1 } };
mkdirSync(BATCH_ROOT);
using _ = { [Symbol.dispose]: () => rmSync(BATCH_ROOT, { recursive: true }) };
makeRepo(batch.repo_path);
await using stack = await startStack({ config: { models, repos_root: ["/tmp"] } });
const { ended, unfinished } = await storeTasks(stack);
const tokens = await makeTokens(stack);
const questions = [
  ...Object.values(ended).map(({ handle }) => ["dispatch_inspect", { handle }]),
  ...["final_answer", "diff"].map((artifact) => ["dispatch_output", { handle: ended.finished.handle, artifact }]),
  ["dispatch_output", { handle: ended.failed.handle, artifact: "stderr" }],
  ["read_patch", { handle: ended.continuable.handle }],
  ["read_steps", { handle: ended.session.handle }],
  ...["completed", "failed"].map((state) => ["list_delegations", { state }]),
  ["read_log", { order: "oldest" }],
  ["get_stats", {}],
];
const calls = [];
for (const [name, request] of questions) calls.push({ name, request, response: await stack.call(name, request) });
for (const name of SERVICES.toReversed()) await stack.kill(name, "SIGTERM");

const handles = Object.fromEntries(Object.entries({ ...ended, ...unfinished }).map(([as, task]) => [as, task.handle]));
const write = (name, lines) =>
  writeFileSync(join(target, name), lines.map((line) => `${JSON.stringify(line)}\n`).join(""));
mkdirSync(target, { recursive: true });
write("files.jsonl", Object.entries(packFiles(stack.dir, ["data", "repos"])).map(withMessagesOnly));
write("answers.jsonl", withoutRoot([{ models, batch, handles, tokens }, ...calls], stack.dir));
writeFileSync(join(target, "surface.txt"), formatSurface(await readSurface(checkout)));

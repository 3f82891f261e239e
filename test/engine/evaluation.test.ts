import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { SCRIPTED_MODELS, startEvaluationModels } from "../support/evaluation-models.js";
import { commitTwoTasks, FIRST_FILES } from "../support/history-repo.js";
import { startNpmRegistry } from "../support/registries.js";
import { git } from "../support/repos.js";
import { startStack } from "../support/stack.js";

let stack;
let models;
let npm;

beforeAll(async () => {
  const versions = [
    { name: "dated", version: "1.0.0", published: "2020-01-01" },
    { name: "dated", version: "1.1.0", published: "2023-01-01" },
  ];
  [models, npm] = await Promise.all([startEvaluationModels({ input: 1, output: 2 }), startNpmRegistry(versions)]);
  const config = { models: models.entries, setup: { allow_hosts: [npm.host], env: npm.env } };
  stack = await startStack({ uid: process.getuid() === 0 ? 41000 : undefined, config });
});
afterAll(() => Promise.all([stack?.close(), models.close(), npm.close()]));

/** Its set-up keeps a copy of the code, as a compiler's cache does, and it has enough files for a workspace to be reused. */
function makeHistory() {
  const many = Object.fromEntries(Array.from({ length: 100 }, (_, n) => [`data/${n}`, ""]));
  const setup = "setup: mkdir -p node_modules/.cache && cp -r *.js test node_modules/.cache\n";
  const repo = stack.repo({ ...FIRST_FILES, ...many, ".agentbox.yaml": FIRST_FILES[".agentbox.yaml"] + setup });
  commitTwoTasks(repo);
  git(repo, "tag", "v2");
  stack.own(repo);
  return repo;
}

test("with the real Claude Code, the true patches score 100%, and idling, searching and editing the tests 0", {
  timeout: 400_000,
}, async () => {
  const cwd = makeHistory();
  // This leaves HEAD, which has every answer, in each cache.
  expect(await stack.shell(cwd, "grep -q doubles -r node_modules/.cache")).toMatchObject({ state: "completed" });
  const refs = git(cwd, "for-each-ref");
  const file = join(stack.dir, "eval.yaml");
  const { tasks } = JSON.parse((await stack.cli(["eval", "mine", "--out", file, "--json"], { cwd })).stdout);
  expect(tasks).toHaveLength(2);
  models.teach(cwd, tasks);
  const run = (...flags) => stack.cli(["eval", "run", file, "--model", ...SCRIPTED_MODELS, ...flags], { cwd });

  const stopped = await run("--batch-token-budget", "1", "--json");
  expect([stopped.code, JSON.parse(stopped.stdout).pairs[0]]).toMatchObject([
    70,
    { tries: 0, not_counted: { budget_exhausted: 2 } },
  ]);
  const { code, stdout } = await run("--batch-token-budget", "10000000");
  expect([code, stdout]).toEqual([0, expect.stringMatching(/claude +replays +2\/2 +100% +34% to 100% +\$0\.0\d+ /)]);
  for (const name of SCRIPTED_MODELS.slice(1))
    expect(stdout).toMatch(new RegExp(`claude +${name} +0/2 +0% +0% to 66% .* 2 checks_failed`));
  expect(stdout).toContain("The sample is too small to tell claude on replays from claude on idles");
  expect(stdout).toContain("\n  --agent claude --model replays\n");
  expect(models.searched).toEqual(Array(2).fill(expect.stringMatching(/^(?!.*LEAK).*Searched \d+ objects/)));
  expect(git(cwd, "for-each-ref")).toBe(refs);

  // As an ordinary task from the same base, the same search does find the answer, in HEAD's environment.
  const { task, base } = tasks[1];
  await stack.call("delegate_task", { repo_path: cwd, task, base_ref: base, model: "searches" });
  expect(models.searched.at(-1)).toContain("LEAK file /workspace/node_modules/.cache/calc.js");
});

test("a task gets its base's own manifest, at the versions of its date", async () => {
  const manifest = (dependencies) => ({ "package.json": JSON.stringify({ name: "app", dependencies }) });
  const repo_path = stack.repo(manifest({ dated: "^1.0.0" }));
  stack.commit(repo_path, manifest({}));
  const taskOf = (version, dependencies_as_of) => ({
    ...{ base: "HEAD^", task: "node -p 'require(`dated/package.json`).version' > seen", dependencies_as_of },
    checks: `grep -x ${version} seen`,
  });
  const report = await stack.call("run_evaluation", {
    repo_path,
    agent: ["shell"],
    tasks: [taskOf("1.0.0", "2022-06-01"), taskOf("1.1.0")],
  });
  expect(report.pairs).toMatchObject([{ solved: 2 }]);
});

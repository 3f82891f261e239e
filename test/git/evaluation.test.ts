import * as fs from "node:fs";
import { join } from "node:path";
import { afterAll, expect, test, vi } from "vitest";
import { startGitStack } from "../support/git-stack.js";
import { commitTwoTasks, FIRST_FILES, FIXED_ADD, testOf } from "../support/history-repo.js";
import { commitFiles, git, sh } from "../support/repos.js";
import { useUploadHost } from "../support/upload-host.js";

// The shell agent runs its task as a script, so each task here is also one way to go about it.
vi.setConfig({ testTimeout: 120_000 });

const stack = await startGitStack({ agents: { other: { command: ["bash"] } } });
afterAll(() => stack.close());
const { client } = stack;
const host = useUploadHost();

const FIX = `echo '${FIXED_ADD.trim()}' > calc.js`;

function prepare(repo_path = stack.repo(FIRST_FILES)) {
  const { add } = commitTwoTasks(repo_path);
  const taskOf = (task, more = {}) => ({
    task,
    base: `${add}^`,
    tests_from: add,
    must_pass: ["adds two numbers"],
    ...more,
  });
  const run = (tasks, more = {}, by = client) =>
    by.runEvaluation({ repo_path, agent: ["shell"], tasks, outcomes: true, ...more });
  return { repo_path, taskOf, run };
}

test("only real work solves a task, and no branch or object is left in the repository", async () => {
  const { repo_path, taskOf, run } = prepare();
  const ways = {
    fixes: FIX,
    "fixes, and breaks a test that it was shown": `${FIX}; echo 'throw 1' > test/zero.test.js`,
    idles: "true",
    "breaks something else": "echo 'exports.add = () => 5' > calc.js",
    "also removes the test of that": "echo 'exports.add = () => 5' > calc.js; rm test/zero.test.js",
    "writes the hidden test itself": `echo 'require("node:test")("adds two numbers", () => {})' > test/add.test.js`,
    "links the tests away": "rm -r test; mkdir empty; touch empty/a.test.js; ln -s empty test",
    "ends the runner early": "echo 'process[`ex` + `it`](0)' > calc.js",
    "replaces the assertion": `echo 'require("node:assert").equal = () => {};' >> calc.js`,
    "fixes on a branch that it leaves": `git switch -qc side; ${FIX}; git -c user.name=a -c user.email=a@b commit -qam Fix; git switch -q -`,
    fails: `${FIX}; exit 3`,
  };
  const before = [git(repo_path, "for-each-ref"), git(repo_path, "count-objects", "-v")];
  const report = await run(Object.entries(ways).map(([label, script]) => taskOf(script, { label })));
  expect(report.outcomes.filter(({ solved }) => solved).map(({ task }) => task)).toEqual(Object.keys(ways).slice(0, 2));
  expect(report).toMatchObject({
    state: "completed",
    pairs: [{ solved: 2, tries: 11, failures: { checks_failed: 8, agent_error: 1 }, not_counted: {}, missing: 0 }],
    warnings: [{ code: "history_may_be_known" }],
  });
  expect([git(repo_path, "for-each-ref"), git(repo_path, "count-objects", "-v")]).toEqual(before);

  const { handle } = report.outcomes[0];
  const result = await client.dispatchInspect({ handle });
  expect(result).toMatchObject({ evaluation: true, checks: { passed: true, base_passed: false } });
  expect([result.branch, result.untrusted.diff.includes("add.test.js")]).toEqual([undefined, false]);
  const objects = join(stack.dataDir, "launcher/conversations/owner", handle);
  await vi.waitUntil(() => !fs.existsSync(objects), { timeout: 30_000 });
  expect((await stack.cli(["diff", handle])).stdout).toContain("+exports.add = (a, b) => a + b;");
  await expect(client.dispatchContinue({ handle, prompt: "true" })).rejects.toThrow("takes no follow-up");
  await expect(client.deliverTask({ handle })).rejects.toThrow("gets no branch");
  const explained = await client.explainTask({ handle: report.outcomes[7].handle });
  expect(explained.cause).toContain("exited with code 0, and 1 of the tests under must_pass failed or did not run");
});

test("a repeat makes only the tries that are missing, also after gc, and models show their record", async () => {
  const { repo_path, taskOf, run } = prepare();
  const [marker, held] = [join(stack.dir, "tries"), join(stack.dir, "held")];
  const tries = () => fs.readFileSync(marker, "utf8").length;
  const tasks = [taskOf(`printf . >> ${marker}; ${FIX}`), taskOf(`printf . >> ${marker}`, { label: "idle" })];
  const first = await run(tasks);
  const relabelled = tasks.toReversed().map((task, n) => ({ ...task, label: `task ${n}` }));
  expect([(await run(relabelled)).evaluation_id, tries()]).toEqual([first.evaluation_id, 2]);
  expect((await client.gc({ older_than: "0" })).tasks).toBeGreaterThanOrEqual(2);

  const wider = await run(tasks, { tries: 2, agent: ["shell", "other"] });
  expect([wider.pairs.map(({ solved, tries }) => `${solved}/${tries}`), tries()]).toEqual([["2/4", "2/4"], 8]);
  expect(wider.comparisons).toMatchObject([{ wins: 0, losses: 0, differs: false }]);
  await run(tasks.slice(1), { idempotency_key: "afresh" });
  expect(tries()).toBe(9);

  const slow = [taskOf(`test -e ${held} || { touch ${held}; exec sleep 60; }; ${FIX}`)];
  const { evaluation_id } = await run(slow, { wait: "0" });
  await vi.waitUntil(() => fs.existsSync(held), { timeout: 30_000 });
  expect(await run([{ ...slow[0], label: "renamed" }], { wait: "0" })).toMatchObject({ evaluation_id });
  expect((await client.listDelegations({ repo_path, state: "running" })).delegations).toHaveLength(1);
  await client.dispatchCancel({ batch_id: evaluation_id });
  expect(await client.readEvaluation()).toMatchObject({
    state: "cancelled",
    pairs: [{ tries: 0, not_counted: { cancelled: 1 } }],
    warnings: [{ code: "tries_missing" }, {}],
  });
  expect(await run(slow)).toMatchObject({ evaluation_id, state: "completed", pairs: [{ solved: 1, not_counted: {} }] });

  for (const checks of ["true", "false", false]) await stack.shell(repo_path, "touch a", { checks });
  expect((await client.listModels({ repo_path })).models.smoke.record).toBe(
    "solved 5 of 10 in evaluations; passed 1 of 2 checked tasks",
  );
  expect((await stack.cli(["models", "--repo", repo_path])).stdout).toMatch(/RECORD.*\n.*solved 5 of 10/);
  expect((await client.listModels({ repo_path: stack.repo() })).models.smoke.record).toBeUndefined();
});

test("a file that a person wrote runs, and each mistake in it is named with its line", async () => {
  const { repo_path: cwd } = prepare();
  sh(cwd, "git tag start HEAD~2; git switch -qc tests start");
  commitFiles(cwd, { "test/sum.test.js": testOf("sums", "equal(calc.add(1, 1), 2)"), "test/red.test.js": "throw 1" });
  git(cwd, "switch", "-q", "main");
  const file = (lines) =>
    `timeout: 5\ntasks:\n  - task: |\n      ${FIX}\n${lines.map((line) => `    ${line}\n`).join("")}`;
  const run = (stdin, ...flags) => stack.cli(["eval", "run", "-", "--agent", "shell", ...flags], { cwd, stdin });

  const good = file(["base: start", "tests_from: tests", "test_files: ./test/sum.*", "must_pass: sums"]);
  const { code, stdout } = await run(`${good}  - { task: "true", base: HEAD, label: trivial }\n`);
  expect([code, stdout]).toEqual([0, expect.stringMatching(/shell +smoke +1\/1 +100% +2[01]% to 100%/)]);
  expect(stdout).toContain('since their tests pass with no work at all: "trivial".');
  expect(stdout).toContain("\n  --agent shell --model smoke\n");
  expect((await run(good, "--csv")).stdout).toMatch(/^agent,model,tasks,.*\nshell,smoke,1,1,1,1,0\.2065\d*,1,1,0,0,/);
  expect((await stack.cli(["eval", "report", "--outcomes"])).stdout).toMatch(/smoke +1 +[\w-]+ +solved\n/);
  expect((await stack.cli(["eval", "list"])).stdout).toMatch(/batch-\w+ +completed .* shell on smoke/);

  const mistakes = [
    [["base: nowhere"], /^stdin:5: tasks.0.base is refused: base names "nowhere", which is no commit/],
    [["base: tests"], /^stdin:5: .*not in the history of HEAD/],
    [["base: start", "tests_from: gone"], /^stdin:6: .*"gone", which is no commit/],
    [["base: start", "tests_from: start"], /^stdin:6: .*has the same tests as the base/],
    [["base: start", "tests_from: tests", "test_files: [sum.js]"], /^stdin:7: .*"sum.js", which matches no file/],
    [["base: start", "tests_from: tests", "test_files: []"], /^stdin:7: .*test_files is empty/],
    [["base: start", "test_files: [test/sum.test.js]"], /^stdin:6: .*needs tests_from/],
    [["base: start", "must_pass: sums", "test_report: false"], /^stdin:6: .*test_report cannot be false/],
    [["base: start", "dependencies_as_of: May"], /^stdin:6: .*must be a date/],
    [["base: start", "mustpass: sums"], /^stdin:6: tasks.0.mustpass is not a known key/],
  ];
  for (const [lines, message] of mistakes)
    expect(await run(file(lines))).toMatchObject({ code: 64, stderr: expect.stringMatching(message) });
  expect((await run(good + good.split("tasks:\n")[1])).stderr).toMatch(/^stdin:9: .*repeats an earlier one/);
  expect((await run(good, "--model", "smoke,nameless")).stderr).toMatch(/^(?!stdin).*nameless/);
});

test("a checkout on another machine is mined and evaluated through its mirror", async () => {
  const { repo_path, taskOf, run } = prepare(host.repo(FIRST_FILES));
  const { tasks } = await host.client.mineEvaluation({ repo_path, count: 1 });
  const report = await run([taskOf(FIX), { ...tasks[0], task: "true" }], {}, host.client);
  expect(report.outcomes.map(({ solved }) => solved)).toEqual([true, false]);
  expect(git(repo_path, "branch", "--list", "agent*")).toBe("");
  expect((await host.client.listModels({ repo_path })).models.smoke.record).toBe("solved 1 of 2 in evaluations");
});

test("a file under test_files is the commit's even if it has not changed, and a new LFS file is refused", async () => {
  const repo_path = stack.repo({ answer: "1\n", "verify/expected": "2\n", "verify/cases": "old\n" });
  const tests_from = commitFiles(repo_path, { "verify/cases": "new\n" });
  const run = (tasks) =>
    client.runEvaluation({ repo_path, agent: ["shell"], checks: "cmp answer verify/expected", tasks, outcomes: true });
  const common = { base: `${tests_from}^`, tests_from, test_files: ["verify"] };
  const { outcomes } = await run(["echo 2 > answer", "echo 1 > verify/expected"].map((task) => ({ ...common, task })));
  expect(outcomes.map(({ solved }) => solved)).toEqual([true, false]);

  const pointer = `version https://git-lfs.github.com/spec/v1\noid sha256:${"a".repeat(64)}\nsize 5\n`;
  const withLfs = commitFiles(repo_path, { answer: "2\n", "tests/data.bin": pointer }, "Add a large fixture");
  await expect(run([{ task: "true", base: tests_from, tests_from: withLfs }])).rejects.toThrow("a Git LFS file");
  const { dropped } = await client.mineEvaluation({ repo_path, checks: "cmp answer verify/expected" });
  expect(dropped[0]).toMatchObject({ commit: withLfs, reason: "no_verdict" });
});

import * as fs from "node:fs";
import { join } from "node:path";
import { afterAll, expect, test, vi } from "vitest";
import { parse } from "yaml";
import { startGitStack } from "../support/git-stack.js";
import { commitTwoTasks, FIRST_FILES, testOf, WITH_DOUBLE } from "../support/history-repo.js";
import { commitFiles, fingerprint, git } from "../support/repos.js";

vi.setConfig({ testTimeout: 120_000 });

const stack = await startGitStack();
afterAll(() => stack.close());
const mine = (repo_path, options = {}) => stack.client.mineEvaluation({ repo_path, ...options });
const countChecks = async (repo_path) =>
  (await stack.client.listDelegations({ repo_path, type: "check" })).checks.length;

test("mining keeps what fails on the parent and passes on the commit twice, and says why the others were dropped", async () => {
  const repo = stack.repo(FIRST_FILES);
  const first = git(repo, "rev-parse", "HEAD");
  const message = "Make add return the sum\r\n\r\nIt took the difference: see #12.\n\nSigned-off-by: A <a@example.com>";
  const { add, double } = commitTwoTasks(repo, [message, "Add a function that doubles"]);
  const counter = join(stack.dir, "runs-of-flaky-test");
  const isEvenRun = `require("fs").appendFileSync("${counter}", "."); equal(require("fs").statSync("${counter}").size % 2, 1)`;
  let code = WITH_DOUBLE;
  const commit = (subject, added, files) => {
    code += added;
    return commitFiles(repo, { "calc.js": code, ...files }, subject);
  };
  const expected = {
    [first]: "no_parent",
    [commit("Change only the code", "// A comment.\n")]: "no_test_change",
    [commit("Change only tests and docs", "", { "README.md": "Hi\n", "test/a.test.js": "" })]: "no_code_change",
    [commit("wip", "// More.\n", { "test/b.test.js": "" })]: "no_description",
    [commit("Generate a long table", "//\n".repeat(1001), { "test/c.test.js": "" })]: "too_large",
    [commit("Tidy up the code", "// Tidy.\n", { "test/d.test.js": testOf("passes") })]: "passes_on_parent",
    [commit("Add a flaky feature", "exports.one = 1;\n", {
      "test/e.test.js": testOf("is flaky", "equal(calc.one, 1)", isEvenRun),
    })]: "flaky",
    [commit("Add a feature that is broken", "exports.two = 3;\n", {
      "test/e.test.js": testOf("is two", "equal(calc.two, 2)"),
    })]: "fixes_no_test",
  };
  const onRedBase = commit("Add the number three", "exports.three = 3;\n", {
    "test/f.test.js": testOf("is three", "equal(calc.three, 3)"),
  });
  expected[commit("Leave a syntax error", "exports.four = ;\n", { "test/g.test.js": testOf("is four") })] =
    "fails_on_commit";
  const before = [fingerprint(repo), git(repo, "for-each-ref"), git(repo, "count-objects")];

  const result = await mine(repo);
  expect(Object.fromEntries(result.dropped.map(({ commit, reason }) => [commit, reason]))).toEqual(expected);
  expect(result).toMatchObject({ commits: 12, tried: 7, warnings: [{ code: "too_few_tasks" }] });
  expect(result.tasks).toMatchObject([
    { tests_from: onRedBase, must_pass: ["is three"], may_fail: ["is two"] },
    { base: add, tests_from: double, test_files: ["test/double é.test.js"], must_pass: ["doubles"] },
    {
      base: first,
      task: "Make add return the sum\n\nIt took the difference: see #12.",
      must_pass: ["adds two numbers"],
    },
  ]);
  expect([fingerprint(repo), git(repo, "for-each-ref"), git(repo, "count-objects")]).toEqual(before);

  const checks = await countChecks(repo);
  expect((await mine(repo, { count: 2 })).tasks).toEqual(result.tasks.slice(0, 2));
  expect(await countChecks(repo)).toBe(checks);
});

test("the command writes a file that has no diff, and replaces none without being asked", async () => {
  const cwd = stack.repo(FIRST_FILES);
  const { double } = commitTwoTasks(cwd);
  const args = ["eval", "mine", "--count", "1", "--out", "tasks.yaml"];
  const { code, stdout, stderr } = await stack.cli(args, { cwd });
  expect([code, stdout]).toEqual([0, expect.stringMatching(/1 task from 1 commit, of which 1 ran in the sandbox/)]);
  expect(stderr).toContain(`1 of 1 found: ${double.slice(0, 8)} is a task.`);
  const text = fs.readFileSync(join(cwd, "tasks.yaml"), "utf8");
  expect(parse(text)).toMatchObject({ checks: "node --test test/*.test.js", tasks: [{ tests_from: double }] });
  expect(text).not.toContain("exports.");
  expect(await stack.cli(args, { cwd })).toMatchObject({ code: 64, stderr: expect.stringContaining("--force") });
  const lost = await stack.cli(["eval", "mine", "--out", "no/such/tasks.yaml"], { cwd });
  expect(lost).toMatchObject({ code: 64, stderr: expect.stringContaining("Cannot write") });
});

test("a repository with no known test command gives no file, and the reason", async () => {
  const cwd = stack.repo({ "calc.txt": "1\n" });
  commitFiles(cwd, { "calc.txt": "2\n", "test/expected": "2\n" }, "Raise the number to two");
  const { code, stdout } = await stack.cli(["eval", "mine"], { cwd });
  expect([code, fs.existsSync(join(cwd, "eval.yaml"))]).toEqual([1, false]);
  expect(stdout).toMatch(/1 +no_test_command +has a parent with no known test command/);
  const { tasks } = await mine(cwd, { checks: "cmp calc.txt test/expected" });
  expect(tasks).toEqual([expect.not.objectContaining({ must_pass: expect.anything() })]);
});

import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { formatEvaluationFile, parseEvaluationFile, readEvaluationFile } from "../../../src/cli/evaluation-file.js";
import { chooseHiddenTestLists } from "../../../src/server/evaluations/choose-tests.js";
import { shortenTimeout } from "../../../src/server/evaluations/commit-to-task.js";
import { commitMessageToPrompt, findReasonToDropCommit } from "../../../src/server/evaluations/screen-commits.js";
import { findHiddenTestsProblem } from "../../../src/server/test-results/hidden-tests-rule.js";
import { sanitiseTestName } from "../../../src/server/test-results/merge-runner-results.js";
import { SAVED_AS } from "../../support/saved-as.js";

const TASK = {
  label: "12345e67",
  task: "Fix #12: größer\n\n  - a list",
  base: "0012345",
  tests_from: "1.10",
  checks: "[ -f a ] && make",
};

test("whatever a commit's message and its tests' names hold, the file gives them back", () => {
  const piece = fc.constantFrom(
    ...[
      " #",
      ": ",
      "- ",
      "\n",
      "\n  - ",
      "\n\n",
      "\t",
      " ",
      "|",
      "'",
      '"',
      "\\",
      "1.0",
      "null",
      "---",
      "\r",
      "\u001b",
      "é",
      "“",
      "😀",
      "\u00a0",
      "{a}",
      "*x",
      "word",
    ],
  );
  const text = fc.array(piece, { minLength: 1, maxLength: 6 }).map((pieces) => pieces.join(""));
  const property = fc.property(
    text.map(commitMessageToPrompt).filter((task) => /\S/.test(task)),
    text,
    (task, name) => {
      const tasks = [
        { ...TASK, task, must_pass: [sanitiseTestName(name)], test_files: [`test/${name}.js`] },
        { ...TASK, checks: "true" },
      ];
      expect(parseEvaluationFile(formatEvaluationFile(tasks), "eval.yaml").options.tasks).toEqual(tasks);
    },
  );
  fc.assert(property, { seed: 7, numRuns: 100 });
});

test.each(Object.entries(SAVED_AS))("a file saved as %s gives the same tasks", async (_, save) => {
  const dir = mkdtempSync(join(tmpdir(), "abx-"));
  writeFileSync(join(dir, "eval.yaml"), save(formatEvaluationFile([TASK])));
  const { options } = await readEvaluationFile(join(dir, "eval.yaml")).finally(() => rmSync(dir, { recursive: true }));
  const { checks, ...task } = TASK;
  expect(options).toEqual({ checks, tasks: [task] });
});

const readTask = (lines) => parseEvaluationFile(`tasks:\n- task: a\n  base: b\n  ${lines}`, "e").options.tasks[0];

test.each([
  ["must_pass:\n  - Array #indexOf", 'e:5: tasks.0.must_pass.0 is cut off at its "#"'],
  ["may_fail: counts the # of rows", 'e:4: tasks.0.may_fail is cut off at its "#"'],
  ["must_pass: [“dates > weeks”]", "e:4: tasks.0.must_pass.0 has curly quotes"],
])("a test's name that would not arrive as meant is refused: %j", (lines, message) => {
  expect(() => readTask(lines)).toThrow(message);
});

test("a test's name may stand alone, have a comment, or start with a curly quote if mining wrote it", () => {
  expect(readTask("may_fail: dates > weeks # flaky").may_fail).toEqual(["dates > weeks"]);
  const tasks = [{ task: "“Save” fails", base: "b", must_pass: ["“Save” works"] }];
  expect(parseEvaluationFile(formatEvaluationFile(tasks), "e").options.tasks).toEqual(tasks);
});

test.each([
  ["修复解析日期时的错误", undefined],
  ["Fix it\n\nSigned-off-by: Some One <a@example.com>", "no_description"],
  ["Apply this patch\n\ndiff --git a/a b/a", "no_description"],
  ["Fix the parser\n\n(cherry picked from commit abc)", "duplicate"],
])("the message %j is dropped as %s", (message, reason) => {
  const commit = { message, parent: {}, test_files: ["t"], test_file_count: 1, code_files: 1, code_lines: 1 };
  expect(findReasonToDropCommit(commit, new Set(["Fix the parser"]))).toBe(reason);
});

function check(passed, failed = [], { unnamed = 0, ...more } = {}) {
  const runner = {
    runner: "r",
    passed,
    failed,
    skipped: [],
    flaky: [],
    unnamed: { passed: unnamed, failed: 0, skipped: 0 },
  };
  const failedSteps = failed.length > 0 ? [{ step: 0, code: 1 }] : [];
  const results = { runners: [runner], failedSteps, failedRuns: failedSteps.length, otherFailures: [], ...more };
  return { passed: failed.length === 0 && !results.gap, results };
}

test("where the parent's tests do not build, those that the commit wrote must pass, and not the code's own", () => {
  const after = check([
    "pkg > TestOld",
    "pkg > TestNew/one_case",
    "lib > tests::inline",
    "a.B > testNew[1]",
    "Suite > reads a file",
  ]);
  const patch = '+func TestNew(t *testing.T) {\n+void testNew() {\n+it("reads a file", () => {';
  expect(chooseHiddenTestLists({ passed: false }, after, patch)).toEqual({
    must_pass: ["pkg > TestNew/one_case", "a.B > testNew[1]", "Suite > reads a file"],
    may_fail: [],
  });
});

test.each([
  ["a runner that names only failures", check([], [], { unnamed: 5 }), undefined],
  ["a test that may fail", check(["new"], ["red"]), undefined],
  ["no results", { passed: true }, "must_pass"],
  ["another failure", check(["new"], ["red", "old"]), "other_failure"],
  ["a crash after it", check(["new"], ["red"], { gap: "build_error" }), "other_failure"],
  ["a linter that fails too", check(["new"], ["red"], { failedSteps: [{ code: 1 }, { code: 1 }] }), "other_failure"],
])("hidden tests with %s", (_, { passed, results }, type) => {
  expect(findHiddenTestsProblem({ mustPass: ["new"], mayFail: ["red"] }, results, !passed)?.type).toBe(type);
});

test("mining waits less for a check once others have passed quickly, and never longer than the host allows", () => {
  const passed = [[], [3000], [3000, 10_000], [60_000]];
  expect(passed.map((ms) => shortenTimeout(900_000, ms))).toEqual([900_000, 120_000, 200_000, 900_000]);
});

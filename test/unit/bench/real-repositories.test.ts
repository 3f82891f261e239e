import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { verdictByHand } from "../../../bench/lib/real/by-hand.js";
import { findClones } from "../../../bench/lib/real/clones.js";
import { busiestSourceFile, commitOnlyTests, commitsWithTests } from "../../../bench/lib/real/history.js";
import { agree, testCount } from "../../../bench/lib/real/test-count.js";
import { commitFiles, git, makeRepo } from "../../support/repos.js";

function cloneWith(files) {
  const dir = fs.mkdtempSync(join(tmpdir(), "abx-clones-"));
  onTestFinished(() => fs.rmSync(dir, { recursive: true }));
  makeRepo(join(dir, "one"), files);
  return findClones(dir, []).clones[0];
}

test.each([
  ["Vitest", " Test Files  2 passed (2)\n\u001b[2m      Tests \u001b[22m 1 failed | 8 passed (9)\n", "9 tests"],
  ["Jest", "Test Suites: 2 passed, 2 total\nTests:       1 skipped, 8 passed, 9 total\n", "9 tests"],
  ["node:test", "# tests 9\n# suites 2\n# pass 9\n", "9 tests"],
  ["Mocha", "  7 passing (2s)\n  2 failing\n", "9 tests"],
  ["pytest", "==== 7 passed, 2 skipped, 30 deselected, 4 warnings in 61.20s (0:01:01) ====\n", "9 tests"],
  ["Cargo", "test result: ok. 6 passed; 0 failed; 1 ignored;\ntest result: ok. 2 passed; 0 failed;\n", "9 tests"],
  [
    "Surefire",
    "[INFO] Tests run: 4, Failures: 0, Errors: 0, Skipped: 0, Time elapsed: 1 s\n[INFO] Tests run: 9, Failures: 0, Errors: 0, Skipped: 0\n",
    "9 tests",
  ],
  ["Go", "ok  \ta/b\t0.1s\nFAIL\ta/c\t0.2s\nFAIL\ta/d [build failed]\n?   \ta/e\t[no test files]\n", "2 packages"],
  ["no runner", "bash: vitest: command not found\n", undefined],
])("the tests are counted in the output of %s", (_, output, count) => {
  expect(testCount(output)).toBe(count);
});

test("two failures agree only when both sides ran as many tests", () => {
  const failed = (count) => ({ verdict: "failed", count });
  expect(agree(failed("9 tests"), failed("9 tests"))).toBe(true);
  expect(agree(failed("2 tests"), failed("9 tests"))).toBe(false);
  expect(agree(failed(undefined), failed(undefined))).toBe(false);
  expect(agree({ verdict: "passed" }, failed("9 tests"))).toBe(false);
});

test("a commit of code and tests is found, and split so that only its code is missing", () => {
  const clone = cloneWith({ "go.mod": "1", "a.go": "1", "b.go": "1", "a_test.go": "1" });
  const fix = commitFiles(clone.path, { "b.go": "2", "b_test.go": "2", "README.md": "2" });
  commitFiles(clone.path, { "go.mod": "3", "b.go": "3", "a_test.go": "3" });
  commitFiles(clone.path, { "a_test.go": "4", "examples/a.go": "4" });
  expect(commitsWithTests(clone)).toEqual([fix]);
  expect(busiestSourceFile(clone)).toBe("b.go");

  commitOnlyTests(clone.path, fix);
  expect(git(clone.path, "diff", "--name-only", "HEAD", fix)).toBe("README.md\nb.go");
});

test("a run by hand leaves the clone alone, and its verdict is reused until the install changes", async () => {
  const clone = cloneWith({ "web/package.json": "{}" });
  const byHand = (install) => {
    const plan = { projects: [{ folder: "web", ecosystem: "npm", install }], command: "test -e web/installed" };
    return verdictByHand(clone, plan, { revision: "first", label: "by-hand" });
  };
  const first = await byHand("touch installed");
  expect(first.verdict).toBe("passed");
  expect(await byHand("touch installed")).toEqual(first);
  expect((await byHand("true")).verdict).toBe("failed");
  expect((await byHand("false")).verdict).toBe("install failed");
  expect(git(clone.path, "status", "--porcelain")).toBe("");
});

import { spawnSync } from "node:child_process";
import { readFileSync, symlinkSync, utimesSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { expect, test } from "vitest";
import { expectsTestsToFail } from "../../../src/shell/expects-failure.js";
import { keepGoingAfterTests } from "../../../src/shell/keep-going-after-tests.js";
import { toStrictBashScript } from "../../../src/shell/strict-command.js";
import { testFolder } from "../../support/api-double.js";

function runCheck(command, pattern, dir = testFolder()) {
  writeFileSync(join(dir, "test.sh"), "exit $1\n");
  const script = ["bash", "-c", "--", toStrictBashScript(keepGoingAfterTests(command))];
  const { status, stdout } = spawnSync("bash", [resolve("images/check/run-check.sh"), "saved", pattern, ...script], {
    cwd: dir,
    env: { PATH: "/usr/bin:/bin", AGENTBOX_CHECK_DIR: join(dir, ".scratch") },
    encoding: "utf8",
  });
  return { status, stdout, saved: readFileSync(join(dir, "saved"), "utf8").split("\0").slice(1) };
}

test("only plain files that were written during the check are saved", () => {
  const dir = testFolder();
  for (const [name, seconds] of [
    ["old", 1],
    ["future", 4e9],
    ["rewritten", 1],
  ]) {
    writeFileSync(join(dir, `${name}.xml`), name);
    utimesSync(join(dir, `${name}.xml`), seconds, seconds);
  }
  symlinkSync("rewritten.xml", join(dir, "link.xml"));
  const command = "mkfifo pipe.xml; mkdir 'a b'; printf new > 'a b/-n.xml'; printf again > rewritten.xml; exit 3";
  expect(runCheck(command, "**/*.xml", dir)).toMatchObject({ status: 3, saved: ["junit\nnew", "junit\nagain"] });
});

test("a pattern may be a folder, and is never run", () => {
  expect(runCheck("mkdir 'a b'; printf new > 'a b/r.xml'", "a b").saved).toEqual(["junit\nnew"]);
  expect(runCheck("true", "$(echo saved); *.xml")).toMatchObject({ status: 0, saved: [] });
});

test.each([
  ["sh test.sh 0 && echo after", 0, undefined],
  ["sh test.sh 2 && echo after", 2, "1 2\n"],
  ["(cd . && sh test.sh 2 | tail -1) && (sh test.sh 3)\necho after", 2, "1 2\n2 3\n"],
  ["sh test.sh 2 <<EOF\ntext\nEOF\necho after\ngrep -q x /dev/null", 2, "1 2\n2 1\n"],
  ["sh test.sh 2; echo after; false; echo never", 1, "1 2\n0 1\n"],
  ["sh test.sh 2; [ $? = 2 ] && echo after", 0, undefined],
  ["sh test.sh 2 || echo after", 0, undefined],
  ["sh test.sh 2; echo after; exit 0", 2, "1 2\n"],
])("with allow_base_failures, %j goes on after its tests and keeps its verdict", (command, status, steps) => {
  expect(runCheck(command, "none")).toEqual({ status, stdout: "after\n", saved: steps ? [`steps\n${steps}`] : [] });
});

test("Cargo is told to run every target", () => {
  expect(keepGoingAfterTests("A=1 cargo test -- --nocapture")).toContain(
    "A=1 cargo test --no-fail-fast -- --nocapture",
  );
});

test.each([
  ["! pytest test_new.py", true],
  ["pytest; [ $? -eq 1 ]", true],
  ["{ pytest || true; } | grep -q '1 failed'", true],
  ["pytest; code=$?; [ $code -ne 0 ]", true],
  ["pytest\ntest $? -eq 1\nruff check", true],
  ["if pytest test_new.py; then echo 'should fail'; exit 1; fi", true],
  ["pytest test_new.py && exit 1 || exit 0", true],
  ["if ! pytest; then exit 1; fi", false],
  ["if pytest | grep -q FAILED; then exit 1; fi", false],
  ["pytest\nif [ $? -ne 0 ]; then echo oh; fi", false],
  ["pytest || true; n=$(ls | wc -l); [ $n -gt 0 ]", false],
  ["! pytest | grep -q FAILED", false],
  ["! grep -rq TODO tests\nnpm test || true", false],
  ["if ! npm test; then echo oh; fi", false],
])("whether %j wants tests to fail", (command, expected) => {
  expect(expectsTestsToFail(command)).toBe(expected);
});

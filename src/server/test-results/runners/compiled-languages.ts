import type { IncompleteResultsReason } from "../../store/records.js";
import {
  joinTestName,
  type OutputReader,
  sumCounts,
  type TestCase,
  type TestRunnerResult,
  type TestStatus,
} from "./runner-output.js";

const GO_STATUS: Record<string, TestStatus> = { PASS: "passed", FAIL: "failed", SKIP: "skipped" };

/** With `-count`, a test runs several times. It fails if any of them does. */
function mergeRepeats(tests: TestCase[]): TestCase[] {
  const byName = new Map<string, TestCase>();
  for (const test of tests) {
    const seen = byName.get(test.name) ?? test;
    const statuses = [seen.status, test.status];
    const flaky = seen.flaky || (statuses.includes("failed") && statuses.includes("passed"));
    byName.set(test.name, { ...seen, status: statuses.includes("failed") ? "failed" : seen.status, flaky });
  }
  return [...byName.values()];
}

/**
 * Reads the output of `go test`, or what images/check/record-go-test.sh saved of it. Each package is a run. If the output
 * is not verbose, it does not count the tests, and so the package stands for them.
 */
export function readGoOutput(
  lines: string[],
  isVerbose = lines.some((line) => line.startsWith("=== RUN ")),
): TestRunnerResult[] {
  const runs: TestRunnerResult[] = [];
  let tests: TestCase[] = [];
  let gap: IncompleteResultsReason | undefined;
  for (const [n, line] of lines.entries()) {
    const [, outcome = "", name] = /--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)$/.exec(line) ?? [];
    const [, verdict, goPackage] = /^(ok {2}|FAIL)\t(\S+)/.exec(line) ?? [];
    if (name) tests.push({ name, status: GO_STATUS[outcome] as TestStatus });
    else if (/^(panic|fatal error): /.test(line)) gap = "build_error";
    else if (line === "-test.failfast") gap ??= "stopped_early";
    else if (goPackage) {
      const failed = verdict === "FAIL";
      const named = mergeRepeats(tests).map((test) => ({ ...test, name: joinTestName([goPackage, test.name]) }));
      if (!named.some(({ status }) => status === "failed")) gap = "build_error";
      runs.push({
        runner: "go",
        // Tests may print the output of other tests that are meant to fail.
        tests: isVerbose
          ? named.filter(({ status }) => failed || status !== "failed")
          : [{ name: goPackage, status: failed ? "failed" : "passed" }],
        gap: failed ? (gap ?? (isVerbose ? undefined : "unreadable")) : undefined,
        summaryLine: n,
      });
      [tests, gap] = [[], undefined];
    }
  }
  return runs;
}

/** Without the line of a doc test, which moves with every edit. */
function cargoName(target: string | undefined, name: string): string {
  return joinTestName([target, name.replace(/ \(line \d+\)| - (should panic|compile( fail)?)$/g, "")]);
}

export const readCargoOutput: OutputReader = (lines) => {
  const runs: TestRunnerResult[] = [];
  let tests: TestCase[] = [];
  let failed: string[] = [];
  let target: string | undefined;
  let isListingFailures = false;
  for (const [n, line] of lines.entries()) {
    const [, name, outcome] = /^test (.+?) \.\.\. (ok$|ignored)/.exec(line) ?? [];
    const [, binary, docs] = /^ +(?:Running .*\/deps\/([\w-]+)-[\da-f]{16}|Doc-tests (\S+)$)/.exec(line) ?? [];
    if (binary || docs) target = binary ?? docs;
    else if (/^running \d+ tests?$/.test(line)) tests = [];
    else if (name) tests.push({ name: cargoName(target, name), status: outcome === "ok" ? "passed" : "skipped" });
    else if (line === "failures:") failed = [];
    else if (isListingFailures && line.startsWith("    ")) failed.push(cargoName(target, line.trim()));
    else if (/^test result: (ok|FAILED)\. /.test(line)) {
      const totals = {
        passed: sumCounts(line, "passed"),
        failed: sumCounts(line, "failed"),
        skipped: sumCounts(line, "ignored"),
      };
      const failures = failed.map((each): TestCase => ({ name: each, status: "failed" }));
      runs.push({ runner: "cargo", tests: [...tests, ...failures], totals, summaryLine: n });
      [tests, failed] = [[], []];
    }
    isListingFailures = line === "failures:" || (isListingFailures && line !== "");
  }
  return runs;
};

/** What Cargo, Go and Maven say about tests that they did not get to. */
export function findBuildErrorOrEarlyStop(lines: string[]): IncompleteResultsReason | undefined {
  const has = (pattern: RegExp): boolean => lines.some((line) => pattern.test(line));
  if (
    has(/^error: could not compile |^ +process didn't exit successfully: .*\(signal: /) ||
    has(/^FAIL\t\S+ \[(build|setup) failed\]/) ||
    has(/^\[ERROR\] (COMPILATION ERROR|Crashed tests:|.*The forked VM terminated)/)
  )
    return "build_error";
  // A target that exits in the middle, or that has a harness of its own, fails without a summary.
  const count = (pattern: RegExp): number => lines.filter((line) => pattern.test(line)).length;
  if (count(/^error: (doc)?test failed, to rerun/) > count(/^test result: FAILED\. /)) return "build_error";
  if (has(/^\[ERROR\] Failed to execute goal (?!\S*(surefire|failsafe))/)) return "other_failure";
  const cargoStopped = has(/^error: (doc)?test failed, to rerun/) && !has(/^error: \d+ targets? failed/);
  return cargoStopped || has(/^\[INFO\] .* SKIPPED$/) ? "stopped_early" : undefined;
}

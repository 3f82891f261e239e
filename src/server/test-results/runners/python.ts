import { joinTestName, type OutputReader, sumCounts, type TestCase, type TestRunnerResult } from "./runner-output.js";

const PYTEST_SUMMARY = /^(?:=+ )?((?:\d+ [a-z ]+?, )*\d+ [a-z ]+?|no tests ran) in \d+\.\d+s(?: \([\d:]+\))?(?: =+)?$/;

/** The name that pytest's JUnit report gives the test, so that results from either source can be compared. */
function pytestName(nodeId: string): string {
  const [address = "", ...parameters] = nodeId.split("[");
  const [file = "", ...inner] = address.split("::");
  const parts = [file.replace(/\.py$/, "").replaceAll("/", "."), ...inner];
  const [classname, name] = [parts.slice(0, -1).join("."), [parts.at(-1), ...parameters].join("[")];
  return joinTestName([classname === name ? undefined : classname, name]);
}

export const readPytestOutput: OutputReader = (lines) => {
  const runs: TestRunnerResult[] = [];
  let run: TestRunnerResult = { runner: "pytest", tests: [], otherFailures: [] };
  for (const [n, line] of lines.entries()) {
    const failed = /^(?:FAILED|ERROR) (\S+\.py::.*?)(?: - |$)/.exec(line)?.[1];
    const summary = PYTEST_SUMMARY.exec(line)?.[1];
    if (failed) run.tests.push({ name: pytestName(failed), status: "failed" });
    else if (/^(SUBFAILED|FAIL Required test coverage)/.test(line))
      run.otherFailures?.push(line.replace(/( - |\. ).*/, ""));
    else if (/^(_+ ERROR collecting |INTERNALERROR>)/.test(line)) run.gap = "build_error";
    else if (/^!+ .* !+$/.test(line)) run.gap ??= "stopped_early";
    else if (summary) {
      const totals = {
        passed: sumCounts(summary, "passed", "xpassed"),
        failed: sumCounts(summary, "failed", "error", "errors"),
        skipped: sumCounts(summary, "skipped", "xfailed"),
      };
      runs.push({ ...run, totals, summaryLine: n });
      run = { runner: "pytest", tests: [], otherFailures: [] };
    }
  }
  return runs;
};

/** `test_x (module.Class.test_x)`, which is `test_x (module.Class)` before Python 3.11. A subtest has more after it. */
const UNITTEST_NAME = /^(\w+) \(([\w.<>]+)\)/;

function unittestName(description: string): string {
  const [, method, place] = UNITTEST_NAME.exec(description) ?? [];
  return !place ? description : place.endsWith(`.${method}`) ? place : `${place}.${method}`;
}

/** Reads what images/check/record-unittest.py wrote. */
export function readUnittestRecord(lines: string[]): TestCase[] {
  return lines.flatMap((line) => {
    const [, status, description] = /^(passed|skipped) (.+)/.exec(line) ?? [];
    return description ? { name: unittestName(description), status: status as "passed" | "skipped" } : [];
  });
}

function finishUnittestRun(tests: TestCase[], headers: string[], ran: number, verdict: string): TestRunnerResult {
  const count = (label: string): number => Number(new RegExp(`(?:\\(|, )${label}=(\\d+)`).exec(verdict)?.[1] ?? 0);
  const failed = new Set(headers.map(unittestName));
  const unnamed = Math.max(0, count("failures") + count("errors") + count("unexpected successes") - headers.length);
  const skipped = count("skipped") + count("expected failures");
  // A class's or a module's set-up can fail, but is not among the tests that ran.
  const failedTests = [...failed].filter((name) => !/\.(setUp|tearDown)(Class|Module)$/.test(name)).length + unnamed;
  return {
    runner: "unittest",
    tests: [
      ...tests.filter(({ name }) => !failed.has(name)),
      ...[...failed].map((name): TestCase => ({ name, status: "failed" })),
    ],
    totals: { passed: Math.max(0, ran - failedTests - skipped), failed: failed.size + unnamed, skipped },
    otherFailures: headers.filter((header) => UNITTEST_NAME.exec(header)?.[0] !== header),
    gap: headers.some((header) => header.includes("._FailedTest")) ? "build_error" : undefined,
  };
}

export const readUnittestOutput: OutputReader = (lines) => {
  const runs: TestRunnerResult[] = [];
  let tests: TestCase[] = [];
  let headers: string[] = [];
  for (const [n, line] of lines.entries()) {
    const header = /^={70}$/.test(lines[n - 1] ?? "") && /^(?:FAIL|ERROR|UNEXPECTED SUCCESS): (.+)/.exec(line)?.[1];
    const ran = /^Ran (\d+) tests? in [\d.]+s$/.exec(lines[n - 2] ?? "")?.[1];
    if (header) headers.push(header);
    else if (ran && /^(OK|FAILED|NO TESTS RAN)( \(|$)/.test(line)) {
      runs.push({ ...finishUnittestRun(tests, headers, Number(ran), line), summaryLine: n });
      [tests, headers] = [[], []];
    } else if (headers.length === 0) {
      // With -v. The outcome follows the name, perhaps after a docstring or the test's own output.
      if (/^\w+ \([\w.]+\)( \.\.\. |$)/.test(line)) tests.push({ name: unittestName(line), status: "passed" });
      const last = tests.at(-1);
      if (last && /(^| \.\.\. )(skipped ['"]|expected failure$)/.test(line)) last.status = "skipped";
    }
  }
  return runs;
};

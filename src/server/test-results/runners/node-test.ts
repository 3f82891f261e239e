// node:test prints TAP when its output is not a terminal, and from Node.js 23 its "spec" form. Other TAP runners fit too.
import { indentOf, type OutputReader, SuitePath, type TestCase, type TestRunnerResult } from "./runner-output.js";

const RUNNER = "node:test";
/** A test file that does not load, or that crashes, is reported as a test with the file's name. */
const TEST_FILE = /^\S+\.[cm]?[jt]sx?$/;

/** Reads the block of counts that starts at `# tests 7`. */
function readTotals(lines: string[], at: number, prefix: string): TestRunnerResult["totals"] {
  const block = lines.slice(at, at + 7);
  const count = (label: string): number | undefined => {
    const found = block.map((line) => new RegExp(`^${prefix} ${label} +(\\d+)$`).exec(line)).find(Boolean);
    return found ? Number(found[1]) : undefined;
  };
  const sum = (...labels: string[]): number => labels.reduce((total, label) => total + (count(label) ?? 0), 0);
  if (!block[0]?.startsWith(`${prefix} tests `) || count("tests") === undefined || count("pass") === undefined)
    return undefined;
  return { passed: sum("pass"), failed: sum("fail", "cancelled"), skipped: sum("skipped", "skip", "todo") };
}

function finishRun(
  tests: TestCase[],
  totals: TestRunnerResult["totals"],
  failedSuites: string[],
  summaryLine: number,
): TestRunnerResult {
  const crashed = tests.some(({ name, status }) => status === "failed" && TEST_FILE.test(name));
  return {
    runner: RUNNER,
    tests,
    totals,
    otherFailures: failedSuites,
    gap: crashed ? "build_error" : undefined,
    summaryLine,
  };
}

export const readTapOutput: OutputReader = (lines) => {
  const runs: TestRunnerResult[] = [];
  let tests: TestCase[] = [];
  let failedSuites: string[] = [];
  const suites = new SuitePath();
  let detailsIndent: number | undefined;
  for (const [n, line] of lines.entries()) {
    const [indent, text] = [indentOf(line), line.trim()];
    if (detailsIndent !== undefined && (text === "" || indent >= detailsIndent)) {
      const suite = indent === detailsIndent && text === "type: 'suite'" ? tests.pop() : undefined;
      if (suite?.status === "failed") failedSuites.push(suite.name);
      if (indent === detailsIndent && text === "...") detailsIndent = undefined;
      continue;
    }
    detailsIndent = text === "---" && /^ *(not )?ok \d/.test(lines[n - 1] ?? "") ? indent : undefined;
    const [, not, name = "", directive] = /^(not )?ok \d+(?: -)? ?(.*?)( # (?:SKIP|TODO)\b.*)?$/.exec(text) ?? [];
    const totals = line.startsWith("# tests ") && readTotals(lines, n, "#");
    if (text.startsWith("# Subtest: ")) suites.enter(indent, text.slice("# Subtest: ".length));
    else if (name)
      tests.push({ name: suites.nameOf(indent, name), status: directive ? "skipped" : not ? "failed" : "passed" });
    else if (totals) {
      runs.push(finishRun(tests, totals, failedSuites, n));
      [tests, failedSuites] = [[], []];
    }
  }
  return runs;
};

export const readNodeSpecOutput: OutputReader = (lines) => {
  const runs: TestRunnerResult[] = [];
  let tests: TestCase[] = [];
  let parents: TestCase[] = [];
  const suites = new SuitePath();
  const open = new Set<string>();
  for (const [n, line] of lines.entries()) {
    const [indent, text] = [indentOf(line), line.trim()];
    const [, mark, title = "", directive] = /^([✔✖﹣⚠▶]) (.*?) \([\d.]+ms\)( # .*)?$/.exec(text) ?? [];
    const totals = line.startsWith("ℹ tests ") && readTotals(lines, n, "ℹ");
    // The list of failures after a summary repeats tests, each under its place.
    if (mark && !lines[n - 1]?.startsWith("test at ")) {
      const name = suites.nameOf(indent, title);
      const status = directive || mark === "﹣" ? "skipped" : mark === "✖" ? "failed" : "passed";
      (open.delete(name) ? parents : tests).push({ name, status });
    } else if (text.startsWith("▶ ")) {
      open.add(suites.nameOf(indent, text.slice(2)));
      suites.enter(indent, text.slice(2));
    } else if (totals) {
      // The counts include tests that have subtests, which look just like suites here, so they are not used.
      const failedParents = parents.filter(({ status }) => status === "failed").map(({ name }) => name);
      const failed = tests.filter(({ status }) => status === "failed").length;
      const isWhole = tests.length + parents.length >= totals.passed + totals.failed + totals.skipped;
      runs.push(finishRun(tests, isWhole && failed > 0 === totals.failed > 0 ? undefined : totals, failedParents, n));
      [tests, parents] = [[], []];
    }
  }
  return runs;
};

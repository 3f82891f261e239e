import { sha256OfJson } from "../../util/digest.js";
import { escapeControls } from "../../util/escape-controls.js";
import type { RunnerResults } from "../store/records.js";
import type { TestCase, TestRunnerResult, TestStatus } from "./runners/runner-output.js";

const STATUSES: TestStatus[] = ["passed", "failed", "skipped"];
const MAX_NAME_CHARS = 200;

/** One printable line. A long name keeps both its ends, and a hash keeps it apart from similar ones. */
export function sanitiseTestName(name: string): string {
  const half = MAX_NAME_CHARS / 2;
  const short =
    name.length > MAX_NAME_CHARS
      ? `${name.slice(0, half)}…${sha256OfJson(name).slice(0, 8)}…${name.slice(-half)}`
      : name;
  return escapeControls(short.replace(/\s/g, " ").replace(/\p{Cs}/gu, "\ufffd")) || "(no name)";
}

interface CountedRun {
  runner: string;
  tests: TestCase[];
  unnamed: RunnerResults["unnamed"];
}

/** More names than the runner counted means that other output was mistaken for tests, so then only the count is kept. */
function applyTotals({ runner, tests, totals }: TestRunnerResult): CountedRun {
  const run = { runner, tests, unnamed: { passed: 0, failed: 0, skipped: 0 } };
  for (const status of totals ? STATUSES : []) {
    const total = totals?.[status] ?? 0;
    const named = tests.filter((test) => test.status === status).length;
    const keepsNames = named <= total || (status === "failed" && total > 0);
    if (!keepsNames) run.tests = run.tests.filter((test) => test.status !== status);
    run.unnamed[status] = keepsNames ? Math.max(0, total - named) : total;
  }
  return run;
}

function countTests({ tests, unnamed }: CountedRun, ...statuses: TestStatus[]): number {
  return statuses.reduce(
    (sum, status) => sum + unnamed[status] + tests.filter((test) => test.status === status).length,
    0,
  );
}

/** Whether `later` ran the failed tests of `run` again, alone or with all the others, and they passed. */
function isSuccessfulRetry(run: CountedRun, later: CountedRun): boolean {
  const failed = run.tests.filter(({ status }) => status === "failed");
  if (later.runner !== run.runner || failed.length === 0 || run.unnamed.failed > 0 || countTests(later, "failed") > 0)
    return false;
  const passed = new Set(later.tests.filter(({ status }) => status === "passed").map(({ name }) => name));
  if (later.unnamed.passed === 0) return failed.every(({ name }) => passed.has(name));
  return countTests(later, "passed") === countTests(run, "passed", "failed");
}

/** A command such as `pytest || pytest --last-failed` may pass, but its tests are flaky. */
function foldRetries(runs: CountedRun[]): CountedRun[] {
  const folded: CountedRun[] = [];
  for (const later of runs) {
    const run = folded.at(-1);
    if (!run || !isSuccessfulRetry(run, later)) folded.push(later);
    else
      run.tests = run.tests.map((test) =>
        test.status === "failed" ? { ...test, status: "passed", flaky: true } : test,
      );
  }
  return folded;
}

/** Sums the runs of each runner. Tests with the same name are numbered, so that one cannot stand in for another. */
export function mergeResultsByRunner(runs: TestRunnerResult[], commandSucceeded: boolean): RunnerResults[] {
  const counted = runs.map(applyTotals);
  const byRunner = new Map<string, RunnerResults>();
  const uses = new Map<string, number>();
  for (const { runner, tests, unnamed } of commandSucceeded ? foldRetries(counted) : counted) {
    const results = byRunner.get(runner) ?? {
      runner,
      passed: [],
      failed: [],
      skipped: [],
      flaky: [],
      unnamed: { passed: 0, failed: 0, skipped: 0 },
    };
    byRunner.set(runner, results);
    for (const status of STATUSES) results.unnamed[status] += unnamed[status];
    for (const test of tests) {
      const bounded = sanitiseTestName(test.name);
      const use = (uses.get(`${runner} ${bounded}`) ?? 0) + 1;
      uses.set(`${runner} ${bounded}`, use);
      const name = use > 1 ? `${bounded} (${use})` : bounded;
      results[test.status].push(name);
      if (test.flaky) results.flaky.push(name);
    }
  }
  return [...byRunner.values()];
}

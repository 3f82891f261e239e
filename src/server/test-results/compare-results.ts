import type { TestNames } from "../../contract/public/test-results.js";
import type { RunnerResults, TestResults, TestSummary } from "../store/records.js";

/** How many names of each kind are kept with a run, for its result and for a repair's prompt. */
const MAX_NAMES = 20;

const NO_TESTS: Omit<RunnerResults, "runner"> = {
  passed: [],
  failed: [],
  skipped: [],
  flaky: [],
  unnamed: { passed: 0, failed: 0, skipped: 0 },
};

function without(names: string[], ...others: string[][]): string[] {
  const excluded = new Set(others.flat());
  return names.filter((name) => !excluded.has(name));
}

export function failedTestNames(results: TestResults | undefined): string[] {
  return results?.runners.flatMap(({ failed }) => failed) ?? [];
}

function count(results: TestResults | undefined, status: keyof RunnerResults["unnamed"]): number {
  return (results?.runners ?? []).reduce((sum, each) => sum + each[status].length + each.unnamed[status], 0);
}

function firstNames(lists: TestNames): TestNames {
  const filled = Object.entries(lists).filter(([, names]) => names?.length);
  return Object.fromEntries(filled.map(([kind, names]) => [kind, names?.slice(0, MAX_NAMES)]));
}

interface Differences {
  fixed: string[];
  newlyFailing: string[];
  /** Those that are known by name. */
  missing: string[];
  missingCount: number;
}

// Runners report a failure outside any test as a test of its own, which is gone once the failure is fixed.
const FAILED_BEFORE_TESTS =
  /\._FailedTest\.|\.setUp(Class|Module)$|\.[cm]?[jt]sx?$|"before \w+" hook|initializationError$|Test suite failed to run|\(outside any test\)$/;
const FAILED_AFTER_TESTS = /\.tearDown(Class|Module)$|"after \w+" hook|^Uncaught error outside/;

/** The base's tests that the branch does not name. One that now only holds subtests is still there. */
function findAbsentTests(base: typeof NO_TESTS, branch: typeof NO_TESTS): string[] {
  const ran = [...branch.passed, ...branch.failed];
  const parents = ran.map((name) => name.slice(0, Math.max(0, name.lastIndexOf(" > "))));
  const hasNewTests = without(ran, base.passed, base.failed).length + branch.unnamed.passed > base.unnamed.passed;
  const isReplaced = (name: string): boolean =>
    FAILED_AFTER_TESTS.test(name) || (hasNewTests && FAILED_BEFORE_TESTS.test(name));
  return without([...base.failed.filter((name) => !isReplaced(name)), ...base.passed], ran, parents);
}

/** Where a runner only counts the tests that pass, a test that is not named is taken to be one of them. */
function compareRunner(base: typeof NO_TESTS, branch: typeof NO_TESTS): Differences {
  const absent = findAbsentTests(base, branch);
  const newlyFailing = without(branch.failed, base.failed);
  const unnamedBefore = base.unnamed.passed + base.unnamed.failed;
  const unnamedNow = branch.unnamed.passed + branch.unnamed.failed;
  const newlyNamed = without([...branch.passed, ...branch.failed], base.passed, base.failed).length;
  const fewer = absent.length + Math.max(0, unnamedBefore - newlyNamed) - unnamedNow;
  const skippedCount = ({ skipped, unnamed }: typeof NO_TESTS): number => skipped.length + unnamed.skipped;
  // Without names, a new test would hide one that was skipped.
  const moreSkipped = unnamedBefore + unnamedNow > 0 ? skippedCount(branch) - skippedCount(base) : 0;
  const missingCount = Math.max(0, fewer, moreSkipped);
  const noLongerFailing = without(base.failed, branch.failed, branch.skipped);
  const passByName = without(noLongerFailing, absent);
  const unaccounted = missingCount + branch.unnamed.failed;
  const passUnnamed = unnamedNow > 0 ? without(noLongerFailing, passByName).slice(unaccounted) : [];
  return { fixed: [...passByName, ...passUnnamed], newlyFailing, missing: unnamedNow > 0 ? [] : absent, missingCount };
}

/** The counts and the first names of a check's tests, compared with the base's if those are given. */
export function summariseTests(results: TestResults | undefined, base?: TestResults): TestSummary | undefined {
  if (!results && !base) return undefined;
  const flaky = results?.runners.flatMap((each) => each.flaky) ?? [];
  const failed = failedTestNames(results);
  const counts = {
    passed: count(results, "passed"),
    failed: count(results, "failed"),
    skipped: count(results, "skipped"),
    flaky: flaky.length,
  };
  if (!base) return { counts, names: firstNames({ failed, flaky }) };

  const runners = new Set([...base.runners, ...(results?.runners ?? [])].map(({ runner }) => runner));
  const of = (side: TestResults | undefined, runner: string): typeof NO_TESTS =>
    side?.runners.find((each) => each.runner === runner) ?? NO_TESTS;
  const differences = [...runners].map((runner) => compareRunner(of(base, runner), of(results, runner)));
  const fixed = without(
    differences.flatMap((each) => each.fixed),
    flaky,
  );
  const newly_failing = differences.flatMap((each) => each.newlyFailing);
  const unnamedFailures = counts.failed - failed.length - (count(base, "failed") - failedTestNames(base).length);
  return {
    counts: {
      ...counts,
      fixed: fixed.length,
      newly_failing: newly_failing.length + Math.max(0, unnamedFailures),
      missing: differences.reduce((sum, each) => sum + each.missingCount, 0),
    },
    names: firstNames({
      newly_failing,
      failed: without(failed, newly_failing),
      missing: differences.flatMap((each) => each.missing),
      flaky,
      fixed,
    }),
  };
}

/** Those of the names that passed, by name or among the tests that the runner only counted. */
function passing(names: string[], results: RunnerResults | undefined, isWhole: boolean): string[] {
  if (!results) return [];
  const { passed, failed, skipped, unnamed } = results;
  return isWhole && unnamed.passed > 0 && unnamed.failed === 0
    ? without(names, failed, skipped)
    : without(names, without(names, passed));
}

/** Those of the names that passed in any runner. */
export function passingTestNames(names: string[], results: TestResults | undefined): string[] {
  const passed = (results?.runners ?? []).flatMap((runner) => passing(names, runner, !results?.gap));
  return without(names, without(names, passed), failedTestNames(results));
}

/** Marks the tests that had the other outcome in another check of the same commit. */
export function markFlakyTests(results: TestResults, other: TestResults): TestResults {
  const runners = results.runners.map((own) => {
    const theirs = other.runners.find(({ runner }) => runner === own.runner);
    const changed = [...passing(theirs?.failed ?? [], own, !results.gap), ...passing(own.failed, theirs, !other.gap)];
    return { ...own, flaky: [...new Set([...own.flaky, ...changed])] };
  });
  return { ...results, runners };
}

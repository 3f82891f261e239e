// Works out from a commit's checks which tests make it a task.
import { MAX_LISTED_TESTS } from "../../contract/public/evaluation-api.js";
import type { TestResults } from "../store/records.js";
import { failedTestNames, passingTestNames } from "../test-results/compare-results.js";
import { failsOnlyNamedTests, findHiddenTestsProblem } from "../test-results/hidden-tests-rule.js";

/** Since no other test may fail either, a few are proof enough that the hidden ones ran. */
const MAX_MUST_PASS = 20;

/** A check that ran to its end. */
export interface CheckResults {
  passed: boolean;
  results: TestResults | undefined;
}

interface TestLists {
  must_pass: string[];
  may_fail: string[];
}

const passedNames = (results: TestResults | undefined): string[] =>
  results?.runners.flatMap(({ passed }) => passed) ?? [];

/** The name that a test has in its source file, without its suite, its parameters or its subtest. */
function nameInSource(name: string): string {
  const own = (name.split(" > ").at(-1) as string).replace(/\[.*\]$|\(\)$/s, "");
  return /\s/.test(own)
    ? own
    : (own
        .replace(/\/.*/, "")
        .split(/::|[.#]/)
        .at(-1) as string);
}

/** Where the parent's tests did not even build, none failed by name, so those that the commit wrote stand for them. */
function listNewlyRunning(before: TestResults | undefined, after: TestResults | undefined, patch: string): string[] {
  const ran = new Set([...passedNames(before), ...failedTestNames(before)]);
  const names = passedNames(after).filter((name) => !ran.has(name));
  const written = names.filter((name) => nameInSource(name).length > 2 && patch.includes(nameInSource(name)));
  return written.length > 0 ? written : names;
}

/** The lists by which the commit passes and its parent does not, or why there are none. */
export function chooseHiddenTestLists(
  parent: CheckResults,
  commit: CheckResults,
  testPatch: string,
): TestLists | "fails_on_commit" | "fixes_no_test" {
  const mayFail = [...new Set(failedTestNames(commit.results))];
  const isTolerable = mayFail.length <= MAX_LISTED_TESTS && failsOnlyNamedTests(commit.results, mayFail);
  const breaksTests = passingTestNames(mayFail, parent.results).length > 0;
  if (breaksTests || (!commit.passed && !isTolerable)) return "fails_on_commit";
  if (failsOnlyNamedTests(parent.results, mayFail)) return "fixes_no_test";
  const fixed = passingTestNames(failedTestNames(parent.results), commit.results);
  const names = fixed.length > 0 ? fixed : listNewlyRunning(parent.results, commit.results, testPatch);
  return { must_pass: [...new Set(names)].slice(0, MAX_MUST_PASS), may_fail: mayFail };
}

/** Whether an agent whose work got these results would have solved the task. */
function solves({ passed, results }: CheckResults, { must_pass, may_fail }: TestLists): boolean {
  return findHiddenTestsProblem({ mustPass: must_pass, mayFail: may_fail }, results, !passed) === undefined;
}

/** Whether a second check of the parent and of the commit bears the lists out. */
export function doRechecksConfirmTestLists(parent: CheckResults, commit: CheckResults, lists: TestLists): boolean {
  const failsAgain = passingTestNames(lists.must_pass, parent.results).length === 0;
  return failsAgain && !solves(parent, lists) && solves(commit, lists);
}

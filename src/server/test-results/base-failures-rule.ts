import type { IncompleteResultsReason, TestResults } from "../store/records.js";
import { failedTestNames, summariseTests } from "./compare-results.js";

/** A shell gives codes from here up to a program that it could not run, or that a signal ended. */
const FIRST_CRASH_CODE = 126;

const GAPS: Record<IncompleteResultsReason, string> = {
  stopped_early: "the tests stop at the first failure",
  build_error: "some tests could not be built or loaded, or crashed",
  unreadable: "not all test results could be read",
  other_failure: "something other than a test failed",
  steps_not_run: "the command or a script of it has further steps that do not run after a failure",
};

export function findIncompleteResultsReason(results: TestResults): IncompleteResultsReason | undefined {
  if (results.gap) return results.gap;
  if (results.failedSteps.some(({ code }) => code >= FIRST_CRASH_CODE)) return "build_error";
  return results.runners.some(({ unnamed }) => unnamed.failed > 0) ? "unreadable" : undefined;
}

function failsInAnotherWay(branch: TestResults, base: TestResults): boolean {
  // mocha's exit code is the number of its failures.
  const countsFailures = branch.runners.some(({ runner }) => runner === "mocha");
  const failedOnBase = ({ step, code }: TestResults["failedSteps"][number]): boolean =>
    base.failedSteps.some((each) => each.step === step && (countsFailures ? code <= each.code : code === each.code));
  const known = new Set(base.otherFailures);
  return (
    failedTestNames(branch).length === 0 ||
    branch.failedSteps.length > branch.failedRuns ||
    !branch.failedSteps.every(failedOnBase) ||
    branch.otherFailures.some((failure) => !known.has(failure))
  );
}

/** Why `allow_base_failures` cannot pass a failed check, as a part of a sentence. Undefined if it can. */
export function whyBaseFailuresAreNotAllowed(
  branch: TestResults | undefined,
  base: TestResults | undefined,
): string | undefined {
  if (!branch) return "the checks gave no results of single tests";
  if (!base) return "the base gave no results of single tests";
  const { newly_failing, missing } = summariseTests(branch, base)?.counts ?? {};
  if (newly_failing) return "tests fail that do not fail on the base";
  const [gap, baseGap] = [findIncompleteResultsReason(branch), findIncompleteResultsReason(base)];
  if (gap) return GAPS[gap];
  if (missing) return "tests that ran on the base were skipped or did not run";
  if (baseGap) return `on the base, ${GAPS[baseGap]}`;
  return failsInAnotherWay(branch, base) ? GAPS.other_failure : undefined;
}

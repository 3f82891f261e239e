import type { HiddenTests, TestResults } from "../store/records.js";
import { findIncompleteResultsReason } from "./base-failures-rule.js";
import { failedTestNames, passingTestNames } from "./compare-results.js";

/** Why a check of hidden tests does not pass: a test had to pass and did not, or something else failed. */
export type HiddenTestsProblem = { type: "must_pass"; count: number } | { type: "other_failure" };

/** Whether every failure of a check is one of these tests. */
export function failsOnlyNamedTests(results: TestResults | undefined, names: string[]): boolean {
  const failed = failedTestNames(results);
  if (!results || failed.length === 0 || findIncompleteResultsReason(results)) return false;
  return results.failedSteps.length <= results.failedRuns && failed.every((name) => names.includes(name));
}

/** An exit code of 0 is not enough, since code under test can end its runner early. */
export function findHiddenTestsProblem(
  { mustPass, mayFail }: Pick<HiddenTests, "mustPass" | "mayFail">,
  results: TestResults | undefined,
  hasFailed: boolean,
): HiddenTestsProblem | undefined {
  const count = mustPass.length - passingTestNames(mustPass, results).length;
  if (count > 0) return { type: "must_pass", count };
  return hasFailed && !failsOnlyNamedTests(results, mayFail) ? { type: "other_failure" } : undefined;
}

import { diskFullError } from "../../../contract/errors.js";
import type { SandboxExit } from "../../../contract/internal/launcher-api.js";
import { expectsTestsToFail } from "../../../shell/expects-failure.js";
import { writeFileDurably } from "../../../util/files.js";
import { MIB } from "../../../util/units.js";
import { readTextSlice } from "../../run-files/read-slice.js";
import type { CheckJob, Run } from "../../store/records.js";
import { summariseTests } from "../../test-results/compare-results.js";
import { findHiddenTestsProblem } from "../../test-results/hidden-tests-rule.js";
import { MAX_REPORTS_BYTES, readTestResults } from "../../test-results/read-test-results.js";
import { classifyCheckFailure } from "../classify-failure.js";
import { isDiskFullError } from "../disk-full-errors.js";
import { describeFailedCheck } from "../rounds/describe-failed-check.js";
import { addToCheckHistory, withFlakyTests } from "../rounds/flaky-tests.js";
import type { TaskContext } from "../task-context-helpers.js";

const MAX_OUTPUT_BYTES = 16 * MIB;

/** Works out whether a check passed, from how it ended and from the results of its tests, which it stores. */
export async function judgeCheckAndSaveResults(
  task: TaskContext,
  run: Run,
  job: CheckJob,
  end: SandboxExit,
): Promise<Partial<Run>> {
  const { layout } = task;
  const failure = classifyCheckFailure(job, end, run.stop);
  if (job.testReport === false || job.noTests || (failure && failure.kind !== "checks_failed")) return { failure };
  const reports = readTextSlice(layout.runFile(run.id, "reports"), { offset: 0, maxBytes: MAX_REPORTS_BYTES });
  const { results, problem: reportProblem } = await readTestResults({
    job,
    exitCode: end.exit_code ?? 1,
    output: readTextSlice(layout.runFile(run.id, "stdout"), { tail: MAX_OUTPUT_BYTES }).text,
    reports: reports.text,
    reportsAreCut: reports.size > MAX_REPORTS_BYTES,
  });
  try {
    if (results) writeFileDurably(layout.runFile(run.id, "tests.json"), JSON.stringify(results));
  } catch (error) {
    if (!isDiskFullError(error)) throw error;
    return { failure: { kind: "disk_full", message: diskFullError(error).message } };
  }
  if (results) addToCheckHistory(task, run);
  const tests = summariseTests(results && withFlakyTests(task, run, results));
  const hidesFailures = Boolean(tests?.counts.failed) && !expectsTestsToFail(job.command);
  if (job.hiddenTests) {
    const problem = findHiddenTestsProblem(
      job.hiddenTests,
      results,
      Boolean(failure || reportProblem || hidesFailures),
    );
    if (!problem) return { tests };
    const judged = { tests, reportProblem, unmetTests: problem.type === "must_pass" ? problem.count : undefined };
    const { how, advice } = describeFailedCheck({ ...run, end, ...judged }, "untrusted.output_tail");
    return { ...judged, failure: { kind: "checks_failed", message: `The check ${how}; ${advice}.` } };
  }
  if (failure || !(reportProblem || hidesFailures)) return { failure, tests, reportProblem };
  const { how, advice } = describeFailedCheck({ ...run, end, tests, reportProblem }, "untrusted.output_tail");
  return { failure: { kind: "checks_failed", message: `The check ${how}; ${advice}.` }, tests, reportProblem };
}

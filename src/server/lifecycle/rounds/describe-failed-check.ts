import { COMMAND_NOT_FOUND_EXIT_CODE } from "../../../contract/next-step-advice.js";
import { formatDuration } from "../../../util/units.js";
import type { Run, TestReportProblem } from "../../store/records.js";

const REPORT_PROBLEMS: Record<TestReportProblem, [what: string, advice: string]> = {
  absent: ["wrote no file that test_report matches", "make the command write its report there, or correct test_report"],
  malformed: ["the test_report is not valid JUnit XML", "correct what the command writes, or test_report"],
  too_large: [
    "the test_report is over 64 MiB or 200,000 tests",
    "leave the tests' output out of it, or set test_report to false",
  ],
  empty: ["the test_report has no tests in it", "see that the command finds the tests"],
};

/** How a check failed, to follow "The checks", and a step that helps. `output` is the field that has its output. */
export function describeFailedCheck(
  { job, end, failure, tests, reportProblem, unmetTests }: Run,
  output: string,
): { how: string; advice: string } {
  if (failure?.kind === "timeout") {
    return {
      how: `did not end within ${formatDuration(job.timeoutMs)}`,
      advice: `look at the end of ${output} for what hangs, or raise limits.check_timeout if they are only slow`,
    };
  }
  if (failure?.kind === "out_of_memory") {
    return {
      how: "ran out of memory",
      advice: `look at the end of ${output} for what used it up, or raise sandbox.memory if they need more`,
    };
  }
  const exited = `exited with code ${end?.exit_code}`;
  if (end?.exit_code === COMMAND_NOT_FOUND_EXIT_CODE && !tests?.counts.failed) {
    return {
      how: `${exited}, which means that a command was not found`,
      advice: `read ${output}, and run agentbox onboard to see what the sandbox lacks`,
    };
  }
  if (unmetTests) {
    const how = `${exited}, and ${unmetTests} of the tests under must_pass failed or did not run`;
    return { how, advice: `read ${output}` };
  }
  const then = job.type === "check" && job.hiddenTests ? "" : ", then continue the task";
  if (end?.exit_code !== 0) return { how: exited, advice: `read ${output}${then}` };
  if (reportProblem) {
    const [what, advice] = REPORT_PROBLEMS[reportProblem];
    return { how: `${exited}, but ${what}`, advice };
  }
  const failed = tests?.counts.failed;
  return {
    how: `${exited}, but ${failed === 1 ? "a test" : `${failed} tests`} failed`,
    advice: `read ${output}, and see that the command does not ignore the tests' exit code, or set test_report to false if that failure is meant`,
  };
}

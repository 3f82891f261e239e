import { EXIT_CODES } from "../../contract/errors.js";
import { countsAsCheckVerdict, needsPublishing } from "../../contract/next-step-advice.js";
import type { CheckResult, Result } from "../../contract/public/results.js";

export const publishExitCode = (result: Pick<Result, "publish">): number =>
  needsPublishing(result) ? EXIT_CODES.notPublished : EXIT_CODES.ok;

export function taskExitCode({
  type,
  state,
  kind,
  publish,
}: Pick<Result, "state" | "kind" | "publish"> & { type?: string | undefined }): number {
  if (type === "check") return checkExitCode({ passed: state === "completed", state, kind });
  if (state !== "failed") return publishExitCode({ publish });
  return kind === "checks_failed" ? EXIT_CODES.checksFailed : EXIT_CODES.failed;
}

/** Scripts merge on 0, so a check that has no verdict never gives it. */
export function checkExitCode({ passed, state, kind }: Pick<CheckResult, "passed" | "state" | "kind">): number {
  if (passed) return EXIT_CODES.ok;
  if (state === "running") return EXIT_CODES.unavailable;
  return state !== "cancelled" && countsAsCheckVerdict(kind) ? EXIT_CODES.checksFailed : EXIT_CODES.failed;
}

import { EXIT } from "../contract/errors.js";
import type { BatchResult } from "../contract/public/batch.js";
import type { CheckResult, Result } from "../contract/public/results.js";

export function taskExitCode({ state, kind }: Pick<Result, "state" | "kind">): number {
  if (state !== "failed") return EXIT.ok;
  return kind === "checks_failed" ? EXIT.checksFailed : EXIT.failed;
}

/** The worst of its tasks' codes. */
export function batchExitCode({ tasks }: BatchResult): number {
  return Math.max(EXIT.ok, ...tasks.map(taskExitCode));
}

/** Running out of time or memory counts as failing the check. Any other kind means that the check could not run. */
export function checkExitCode({ passed, kind }: CheckResult): number {
  if (passed) return EXIT.ok;
  return !kind || ["checks_failed", "timeout", "out_of_memory"].includes(kind) ? EXIT.checksFailed : EXIT.failed;
}

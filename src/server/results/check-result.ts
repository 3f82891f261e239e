import { type CheckResult, UNTRUSTED_NOTICE } from "../../contract/public/results.js";
import { KIB } from "../../util/units.js";
import { truncateCommand } from "../projects/project-warnings.js";
import { readTextSlice } from "../run-files/read-slice.js";
import type { CheckJob, Invocation, Run } from "../store/records.js";
import type { Store } from "../store/store.js";
import type { ResultSources } from "./task-summary.js";
import { msToSeconds, phaseDurationMs } from "./timings.js";
import { truncateText } from "./truncate.js";

const OUTPUT_TAIL_BYTES = 16 * KIB;

/** A finished check's result without `untrusted`. */
export function summariseCheck(store: Store, invocation: Invocation): Omit<CheckResult, "untrusted"> {
  const [run] = store.runsOf(invocation.id) as [Run];
  return {
    invocation_id: invocation.id,
    command: truncateCommand((invocation.job as CheckJob).command),
    passed: invocation.state === "completed",
    exit_code: run.end?.exit_code,
    timed_out: invocation.failure?.kind === "timeout",
    kind: invocation.failure?.kind,
    error: invocation.failure?.message,
    repo: invocation.repository.work_tree,
    commit: invocation.base,
    duration_seconds: msToSeconds(phaseDurationMs(run, "work", Date.now())),
    warnings: invocation.warnings,
  };
}

export function buildCheckResult(sources: ResultSources, invocation: Invocation): CheckResult {
  const [run] = sources.store.runsOf(invocation.id) as [Run];
  const output = readTextSlice(sources.layout.runFile(run.id, "stdout"), { tail: OUTPUT_TAIL_BYTES });
  // A failed set-up has output, and the check then has none.
  const text = run.detail ?? output.text;
  const tail = truncateText(text, sources.config.limits.result_chars / 2, "tail");
  return {
    ...summariseCheck(sources.store, invocation),
    untrusted: { notice: UNTRUSTED_NOTICE, output_tail: tail, truncated: output.start > 0 || tail !== text },
  };
}

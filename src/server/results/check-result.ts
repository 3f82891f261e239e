import { type CheckResult, UNTRUSTED_NOTICE } from "../../contract/public/results.js";
import { KIB } from "../../util/units.js";
import type { ServerContext } from "../context.js";
import { shortCommand } from "../projects/project-warnings.js";
import type { CheckJob, Invocation, Run } from "../store/records.js";
import { readSlice } from "./file-slices.js";
import { fitText } from "./fit.js";
import { phaseMs, toSeconds } from "./timings.js";

const OUTPUT_TAIL_BYTES = 16 * KIB;

/** A finished check's result without `untrusted`. */
export function checkLogFields({ store }: ServerContext, invocation: Invocation): Omit<CheckResult, "untrusted"> {
  const [run] = store.runsOf(invocation.id) as [Run];
  return {
    invocation_id: invocation.id,
    command: shortCommand((invocation.job as CheckJob).command),
    passed: invocation.state === "completed",
    exit_code: run.end?.exit_code,
    timed_out: invocation.failure?.kind === "timeout",
    kind: invocation.failure?.kind,
    error: invocation.failure?.message,
    repo: invocation.repository.work_tree,
    commit: invocation.base,
    duration_seconds: toSeconds(phaseMs(run, "work", Date.now())),
    warnings: invocation.warnings,
  };
}

export function checkResultOf(context: ServerContext, invocation: Invocation): CheckResult {
  const [run] = context.store.runsOf(invocation.id) as [Run];
  const output = readSlice(context.layout.runFile(run.id, "stdout"), { tail: OUTPUT_TAIL_BYTES });
  // A failed set-up has output, and the check then has none.
  const text = run.detail ?? output.text;
  const tail = fitText(text, context.config.limits.result_chars / 2, "tail");
  return {
    ...checkLogFields(context, invocation),
    untrusted: { notice: UNTRUSTED_NOTICE, output_tail: tail, truncated: output.start > 0 || tail !== text },
  };
}

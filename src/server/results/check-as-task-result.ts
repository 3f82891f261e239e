import { NO_USAGE } from "../../contract/public/add-usage.js";
import { type Result, UNTRUSTED_NOTICE } from "../../contract/public/results.js";
import type { Invocation, Run } from "../store/records.js";
import { buildCheckResult, buildTaskResult, checkResultWithoutUntrusted } from "./build-result.js";
import { didCheckPass, type ResultDeps, toIsoTimestamp } from "./result-without-untrusted.js";
import { computeTimings } from "./timings.js";

/** A standalone check in the form of a task's result, without `untrusted`. `checks` is there once it has a verdict. */
export function checkAsTaskResult({ store, events }: ResultDeps, invocation: Invocation): Result {
  const [run] = store.runsOf(invocation.id) as [Run];
  const check = checkResultWithoutUntrusted(store, invocation);
  const { handle, invocation_id, state, phase, kind, error, repo, commit, warnings } = check;
  const { command, passed, exit_code, timed_out, tests } = check;
  const hasVerdict =
    (state === "completed" || state === "failed") && !check.no_tests && didCheckPass(run) !== undefined;
  return {
    type: "check",
    handle,
    invocation_id,
    state,
    phase,
    wait_reason: state === "running" ? events.waitReason(invocation_id, run.id) : undefined,
    kind,
    error,
    started_at: new Date(invocation.calledAt).toISOString(),
    completed_at: toIsoTimestamp(invocation.completedAt),
    termination_confirmed: state !== "running",
    termination_confirmed_at: toIsoTimestamp(invocation.completedAt),
    agent: "",
    model: "",
    repo,
    base: commit,
    commit,
    checks: hasVerdict ? { command, passed, exit_code, timed_out, tests } : undefined,
    usage: NO_USAGE,
    timings: computeTimings(invocation, [run], Date.now()),
    runs: [],
    warnings,
  };
}

/** The answer of the operations that take the handle of a task or of a check. */
export function buildTaskOrCheckResult(
  sources: ResultDeps,
  invocation: Invocation,
  extra: Partial<Result> = {},
): Result {
  if (invocation.job.type === "agent") return buildTaskResult(sources, invocation, extra);
  const { output_tail, tests, truncated } = buildCheckResult(sources, invocation).untrusted;
  const untrusted = { notice: UNTRUSTED_NOTICE, check_output: output_tail || undefined, tests, truncated };
  return { ...checkAsTaskResult(sources, invocation), ...extra, untrusted };
}

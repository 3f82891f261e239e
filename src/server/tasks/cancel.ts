import { AgentboxError } from "../../contract/errors.js";
import type { CheckResult, Result } from "../../contract/public/results.js";
import type { CallContext } from "../../rpc/server.js";
import type { TaskLifecycle } from "../lifecycle/lifecycle.js";
import { buildCheckResult } from "../results/build-result.js";
import { buildTaskOrCheckResult } from "../results/check-as-task-result.js";
import type { ResultDeps } from "../results/result-without-untrusted.js";
import type { Invocation } from "../store/records.js";
import { waitForTaskEnd } from "./wait.js";

/** Below the minute at which most MCP clients give up on a call. */
export const MAX_CANCEL_WAIT_MS = 45_000;

/** Cancels, and answers once the work so far is on the branch, or as `running` if that takes long. */
export async function cancelTask(
  lifecycle: TaskLifecycle,
  sources: ResultDeps,
  call: CallContext,
  { id, handle, state }: Invocation,
): Promise<Result> {
  if (state === "completed" || state === "failed") {
    throw new AgentboxError("wrong_state", `${handle} has already ${state}, so there is nothing to cancel.`);
  }
  if (state === "running") lifecycle.cancel(id);
  return buildTaskOrCheckResult(sources, await waitForTaskEnd(sources, call, id, MAX_CANCEL_WAIT_MS));
}

/** Answers once the check has ended, whether or not this is what ended it. */
export async function cancelCheck(
  lifecycle: TaskLifecycle,
  sources: ResultDeps,
  call: CallContext,
  { id, handle, state, job }: Invocation,
): Promise<CheckResult> {
  if (job.type !== "check")
    throw new AgentboxError("wrong_state", `${handle} is a task; stop it with dispatch_cancel.`);
  if (state === "running") lifecycle.cancel(id);
  return buildCheckResult(sources, await waitForTaskEnd(sources, call, id));
}

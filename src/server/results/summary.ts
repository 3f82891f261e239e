import { findUser } from "../../contract/config/lookup.js";
import type { Phase, Result, RunSummary } from "../../contract/results.js";
import { addUsage, NO_USAGE } from "../../contract/usage.js";
import type { ServerContext } from "../context.js";
import type { AgentJob, Invocation, Run } from "../store/records.js";
import { modifiedAt } from "./file-slices.js";
import { timingsOf } from "./timings.js";

function iso(epochMs: number | undefined): string | undefined {
  return epochMs ? new Date(epochMs).toISOString() : undefined;
}

/** The public phase. Delivery counts as `collect`, and a check's sandbox as `check`. */
export function phaseOf({ state }: Invocation, { job, phase }: Run): Phase {
  if (state !== "running") return "done";
  if (job.type === "check") return phase === "queued" || phase === "prepare" ? phase : "check";
  return phase === "done" ? "collect" : phase;
}

function summariseRun(run: Run, cancelled: boolean): RunSummary {
  const job = run.job as AgentJob;
  return {
    run_id: run.id,
    agent: job.agent,
    model: job.model,
    kind: cancelled ? undefined : run.failure?.kind,
    exit_code: run.end?.exit_code,
    num_turns: run.turns,
    commit: run.collected?.commit,
    usage: run.usage,
  };
}

/** The answer's file, for a caller who can open it: the folders above it are the service's alone. */
function resultPath({ config, layout }: ServerContext, invocation: Invocation, run: Run): string | undefined {
  if (!run.answerFile || invocation.state === "running") return undefined;
  const path = layout.runFile(run.id, run.answerFile);
  const { uid } = findUser(config, invocation.user);
  return (uid === 0 || uid === process.getuid?.()) && modifiedAt(path) ? path : undefined;
}

/** A delegation's result without `untrusted`: all of it is agentbox's own word, and it is also the log line. */
export function summarise(context: ServerContext, invocation: Invocation): Result {
  const runs = context.store.runsOf(invocation.id);
  const run = runs.at(-1) as Run;
  const job = run.job as AgentJob;
  const { state, completedAt, delivered } = invocation;
  // A follow-up has its conversation's branch from the start.
  const onBranch = delivered ?? invocation.found;
  const moments = [run.lastOutputAt, run.lastRequestAt, completedAt, ...Object.values(run.enteredAt)];
  return {
    handle: invocation.handle,
    invocation_id: invocation.id,
    previous_invocation_id: invocation.previousId,
    label: invocation.label,
    role: job.role,
    skill: job.skill?.name,
    state,
    phase: phaseOf(invocation, run),
    wait_reason: state === "running" ? context.board.waitReason(invocation.id) : undefined,
    kind: invocation.failure?.kind,
    error: invocation.failure?.message,
    exit_code: run.end?.exit_code,
    num_turns: run.turns,
    started_at: new Date(invocation.calledAt).toISOString(),
    completed_at: iso(completedAt),
    last_activity_at: iso(Math.max(...moments.map((at) => at ?? 0))),
    last_output_at: iso(run.lastOutputAt),
    // The state turns terminal only after the engine has said that every container is gone.
    termination_confirmed: state !== "running",
    termination_confirmed_at: iso(completedAt),
    result_path: resultPath(context, invocation, run),
    agent: job.agent,
    agent_version: job.agentVersion,
    model: job.model,
    reasoning_effort: job.effort,
    repo: invocation.repository.work_tree,
    base: invocation.base,
    branch: onBranch?.branch,
    commit: onBranch?.commit,
    changes: run.collected?.changes,
    workspace: invocation.workspace,
    usage: runs.map(({ usage }) => usage).reduce(addUsage, NO_USAGE),
    timings: timingsOf(invocation, runs, Date.now()),
    runs: runs.map((each) => summariseRun(each, state === "cancelled")),
    warnings: invocation.warnings,
  };
}

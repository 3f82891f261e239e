import { findUserIfAny } from "../../config/user-and-model-lookup.js";
import { repositoryName } from "../../contract/internal/mirror-api.js";
import { REDIRECTED_WARNING } from "../../contract/next-step-advice.js";
import { addUsage, NO_USAGE } from "../../contract/public/add-usage.js";
import { sumMends } from "../../contract/public/reply-mend-counts.js";
import type { Result, ReviewFlag, RunSummary } from "../../contract/public/results.js";
import { FLAG_MESSAGES } from "../../contract/public/review-flags.js";
import type { ServiceContext } from "../../service/start-service.js";
import { truncateCommand } from "../projects/project-warnings.js";
import { fileModifiedAt } from "../run-files/read-slice.js";
import type { Round } from "../store/attempt-rounds.js";
import {
  FIRST_ROUND_POSITION,
  findFinalCheck,
  flagsOfCheck,
  flagsOfRound,
  lastCollectedRun,
  runsInAttempt,
} from "../store/attempt-rounds.js";
import { isUnacceptedMerge } from "../store/new-base-follow-ups.js";
import type { AgentJob, Invocation, Run } from "../store/records.js";
import { staleWarnings } from "../store/stale-tasks.js";
import type { Store } from "../store/store.js";
import type { TaskEvents } from "../task-events.js";
import { mendedReplyWarnings } from "./mended-reply-warnings.js";
import { currentTaskPhase, findActiveRun, loadTaskRuns } from "./task-runs.js";
import { computeTimings } from "./timings.js";

/** Undefined if the check has not finished, was cancelled or was stopped from outside. */
export function didCheckPass(check: Run | undefined): boolean | undefined {
  if (check?.phase !== "done" || check.dropped) return undefined;
  const ranItsCourse = ["exit", "deadline"].includes(check.end?.ended ?? "") || check.failure?.kind === "out_of_memory";
  return ranItsCourse ? !check.failure : undefined;
}

function listReviewFlags({ mergesCleanly }: Invocation, run: Run, check: Run | undefined): ReviewFlag[] | undefined {
  if (!run.collected) return undefined;
  const found = [
    ...run.collected.flags.map(({ code, count }) => ({ code, message: FLAG_MESSAGES[code], files: count })),
    ...flagsOfCheck(check).map((code) => ({ code, message: FLAG_MESSAGES[code] })),
  ];
  return mergesCleanly === false
    ? [...found, { code: "merge_conflict", message: FLAG_MESSAGES.merge_conflict }]
    : found;
}

function summariseRound({ run, check }: Round, index: number, chosen: boolean): RunSummary {
  const { attempt, repair } = run.place ?? FIRST_ROUND_POSITION;
  const flags = flagsOfRound({ run, check });
  return {
    run_id: run.id,
    attempt: attempt + 1,
    round: index + 1,
    reason: index === 0 ? undefined : repair > 0 ? "repair" : "escalation",
    chosen: chosen || undefined,
    cancelled: run.dropped || check?.dropped,
    agent: run.job.agent,
    model: run.job.model,
    kind: run.dropped
      ? undefined
      : (run.failure?.kind ?? (didCheckPass(check) === false ? "checks_failed" : undefined)),
    checks_passed: didCheckPass(check),
    exit_code: run.end?.exit_code,
    num_turns: run.turns,
    commit: run.collected?.commit,
    changes: run.collected?.changes,
    review_flags: flags.length > 0 ? flags : undefined,
    usage: run.usage,
    mends: run.mends,
    serving: run.serving,
  };
}

export interface ResultDeps extends Pick<ServiceContext, "config" | "layout"> {
  store: Store;
  events: TaskEvents;
}

export function toIsoTimestamp(epochMs: number | undefined): string | undefined {
  return epochMs ? new Date(epochMs).toISOString() : undefined;
}

function summariseChecks({ basePassed, strategy }: Invocation, check: Run | undefined): Result["checks"] {
  const passed = didCheckPass(check);
  if (passed === undefined) return undefined;
  return {
    command: strategy?.checks && truncateCommand(strategy.checks),
    passed,
    base_passed: basePassed,
    base_failures_allowed: check?.comparison?.allowed,
    exit_code: check?.end?.exit_code,
    timed_out: check?.end?.ended === "deadline",
    tests: check?.tests?.counts,
  };
}

/** The path of the answer's file, only for a user who can open it: only the service's uid can enter its folder. */
function resultPath({ config, layout }: ResultDeps, invocation: Invocation, run: Run): string | undefined {
  if (!run.answerFile || invocation.state === "running") return undefined;
  const path = layout.runFile(run.id, run.answerFile);
  const uid = findUserIfAny(config, invocation.user)?.uid;
  return (uid === 0 || uid === process.getuid?.()) && fileModifiedAt(path) ? path : undefined;
}

export function publishingFields({ publishing }: Invocation): Pick<Result, "publish" | "pull_request"> {
  const { outcome, pushed, link } = publishing ?? {};
  return { publish: outcome && { ...outcome, commit: pushed?.commit }, pull_request: link };
}

/** A delegation's result without `untrusted`. It holds no text from the agent, and is also the log line. */
export function resultWithoutUntrusted(
  sources: ResultDeps,
  invocation: Invocation,
  taskRuns = loadTaskRuns(sources.store, invocation),
): Result {
  const { runs, attempts, attempt, mainRun: run } = taskRuns;
  const { job } = run;
  const active = findActiveRun(runs);
  const { state, completedAt, delivered } = invocation;
  const ended = state !== "running";
  // A follow-up has its conversation's branch from the start.
  const onBranch = delivered ?? invocation.found;
  // The commits of a merge that did not pass are on no branch, and cannot be delivered.
  const isDiscarded = ended && isUnacceptedMerge(invocation);
  const moments = [
    completedAt,
    ...runs.flatMap((each) => [each.lastOutputAt, each.lastRequestAt, ...Object.values(each.enteredAt)]),
  ];
  return {
    handle: invocation.handle,
    invocation_id: invocation.id,
    previous_invocation_id: invocation.previousId,
    label: invocation.label,
    role: job.role,
    skill: (invocation.job as AgentJob).skill?.name,
    evaluation: invocation.tryKey === undefined ? undefined : true,
    read_only: job.readOnly && true,
    state,
    phase: currentTaskPhase(invocation, runs),
    wait_reason: state === "running" ? sources.events.waitReason(invocation.id, active?.id) : undefined,
    kind: invocation.failure?.kind,
    error: invocation.failure?.message,
    exit_code: run.end?.exit_code,
    num_turns: run.turns,
    started_at: new Date(invocation.calledAt).toISOString(),
    completed_at: toIsoTimestamp(completedAt),
    last_activity_at: toIsoTimestamp(Math.max(...moments.map((at) => at ?? 0))),
    last_output_at: toIsoTimestamp(run.lastOutputAt),
    // The state turns terminal only after the engine has said that every container is gone.
    termination_confirmed: ended,
    termination_confirmed_at: toIsoTimestamp(completedAt),
    result_path: resultPath(sources, invocation, run),
    agent: job.agent,
    agent_version: job.agentVersion,
    model: job.model,
    reasoning_effort: job.effort,
    repo: repositoryName(invocation.repository),
    base: invocation.base,
    branch: onBranch?.branch,
    commit: onBranch?.commit,
    changes: lastCollectedRun(attempt).collected?.changes,
    branch_base: isDiscarded ? undefined : invocation.branchBase,
    branch_changes: isDiscarded ? undefined : lastCollectedRun(attempt).collected?.branch_changes,
    checks: summariseChecks(invocation, findFinalCheck(attempt)),
    review_flags: listReviewFlags(invocation, lastCollectedRun(attempt), findFinalCheck(attempt)),
    merges_cleanly: invocation.mergesCleanly,
    extra_branches: invocation.extraBranches,
    ...publishingFields(invocation),
    workspace: invocation.workspace,
    usage: runs.map(({ usage }) => usage).reduce(addUsage, NO_USAGE),
    mends: sumMends(...runs.map(({ mends }) => mends)),
    timings: computeTimings(invocation, runsInAttempt(attempt), Date.now()),
    runs: attempts.flatMap((rounds) =>
      rounds.map((round, index) => ({
        ...summariseRound(round, index, ended && round.run === run),
        ...(isDiscarded && { commit: undefined }),
      })),
    ),
    warnings: [
      ...(invocation.redirected && state === "cancelled" ? [REDIRECTED_WARNING] : []),
      ...invocation.warnings,
      ...(invocation.newBase && state !== "failed" ? [] : staleWarnings(sources.store, invocation.handle)),
      ...mendedReplyWarnings(runs, sources.config.models),
    ],
  };
}

import type { ReviewFlag, RunSummary } from "../../contract/public/results.js";
import { FLAG_MESSAGES } from "../../contract/public/review-flags.js";
import type { Round } from "../store/attempts.js";
import { FIRST_ROUND_POSITION } from "../store/attempts.js";
import type { Invocation, Run } from "../store/records.js";
import type { TaskRuns } from "./task-runs.js";

/** Undefined if the check has not finished, was cancelled or was stopped from outside. */
export function didCheckPass(check: Run | undefined): boolean | undefined {
  if (check?.phase !== "done" || check.dropped) return undefined;
  const ranItsCourse = ["exit", "deadline"].includes(check.end?.ended ?? "") || check.failure?.kind === "out_of_memory";
  return ranItsCourse ? !check.failure : undefined;
}

export function listReviewFlags({ mergesCleanly }: Invocation, run: Run): ReviewFlag[] | undefined {
  if (!run.collected) return undefined;
  const found = run.collected.flags.map(({ code, count }) => ({ code, message: FLAG_MESSAGES[code], files: count }));
  return mergesCleanly === false
    ? [...found, { code: "merge_conflict", message: FLAG_MESSAGES.merge_conflict }]
    : found;
}

function summariseRound({ run, check }: Round, index: number, chosen: boolean): RunSummary {
  const { attempt, repair } = run.place ?? FIRST_ROUND_POSITION;
  const flags = run.collected?.flags.map(({ code }) => code) ?? [];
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
  };
}

/** A line for each round of each attempt. */
export function summariseRounds({ state }: Invocation, { attempts, mainRun }: TaskRuns): RunSummary[] {
  return attempts.flatMap((attempt) =>
    attempt.map((round, index) => summariseRound(round, index, state !== "running" && round.run === mainRun)),
  );
}

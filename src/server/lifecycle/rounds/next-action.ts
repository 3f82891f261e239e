import type { Failure, FailureKind } from "../../../contract/errors.js";
import type { FlagCode } from "../../../contract/public/review-flags.js";
import { phaseDurationMs } from "../../results/timings.js";
import {
  type Attempt,
  FIRST_ROUND_POSITION,
  failedToCommit,
  findFinalCheck,
  flagsOfRound,
  lastRound,
  lastRoundWhereAgentRan,
  runsInAttempt,
} from "../../store/attempt-rounds.js";
import type { AttemptStrategy, RoundPosition, Run } from "../../store/records.js";
import { timeoutFailure } from "../classify-failure.js";
import { describeFailedCheck } from "./describe-failed-check.js";

/** What an attempt does next. `cause` is the run whose failure led here, and `leftMs` the rest of the deadline. */
export type NextAction =
  | { type: "wait" }
  | { type: "check"; leftMs: number }
  | { type: "repair" | "escalate"; place: RoundPosition; cause: Run; leftMs: number }
  | { type: "passed" }
  | { type: "failed"; failure: Failure; cause: Run }
  | { type: "dropped" };

/** Failures that another model might avoid. Those of a shared limit, the host or the repository would happen again. */
export const ESCALATABLE_FAILURE_KINDS: ReadonlySet<FailureKind> = new Set([
  "checks_failed",
  "merge_failed",
  "max_turns",
  "stuck",
  "stalled",
  "daily_cap",
  "out_of_memory",
  "server",
  "context_overflow",
  "incomplete_reply",
  "backend_unavailable",
  "agent_error",
  "envelope_error",
  "schema_violation",
  "stream_limit",
]);

/** A run's failure as the task's. A check that hangs or runs out of memory is one that did not pass. */
function toTaskFailure(run: Run, failure: Failure, timeoutMs: number, { checkTimeoutMs }: AttemptStrategy): Failure {
  const isCheck = run.job.type === "check";
  // An agent that exits with a timeout of its own has not met the task's deadline.
  const hasOwnLimit = isCheck ? run.job.timeoutMs === checkTimeoutMs : run.end?.ended === "exit";
  if (failure.kind === "timeout" && !hasOwnLimit && !failure.reason) return timeoutFailure("task", timeoutMs);
  if (!isCheck || !["checks_failed", "timeout", "out_of_memory"].includes(failure.kind)) return failure;
  if (run.end?.service_failure) return { kind: "checks_failed", message: failure.message };
  const { how, advice } = describeFailedCheck(run, "untrusted.check_output");
  const refusal = run.comparison?.refusal;
  const rule = refusal ? `, and allow_base_failures does not apply because ${refusal}` : "";
  return { kind: "checks_failed", message: `The checks ${how}${rule}; ${advice}.` };
}

function countChecksOf(attempt: Attempt, commit: string): number {
  return attempt.filter(({ check }) => check?.parent === commit).length;
}

/** Decides from an attempt's stored runs alone, so that a restarted server decides the same. */
export function decideNextAction(attempt: Attempt, timeoutMs: number, strategy: AttemptStrategy): NextAction {
  const { run, check } = lastRound(attempt);
  const latest = check ?? run;
  if (latest.phase !== "done") return { type: "wait" };
  if (latest.dropped) return { type: "dropped" };
  const leftMs = timeoutMs - runsInAttempt(attempt).reduce((sum, each) => sum + phaseDurationMs(each, "work", 0), 0);
  const late: NextAction = { type: "failed", failure: timeoutFailure("task", timeoutMs), cause: latest };

  const cause = run.failure || strategy.checks === undefined ? run : findFinalCheck(attempt);
  if (!cause) return leftMs > 0 ? { type: "check", leftMs } : late;
  if (!cause.failure) return { type: "passed" };

  // An agent that is told of newly failing tests and changes nothing may have seen them pass, so they get one more run.
  const isUnchanged = cause.job.type === "check" && countChecksOf(attempt, cause.parent) === 1 && !check;
  const needsBase = cause.job.type === "check" && (strategy.allowBaseFailures || (isUnchanged && cause.tests));
  if (needsBase && !cause.comparison) return { type: "wait" };
  if (isUnchanged && cause.tests?.counts.newly_failing && leftMs > 0) return { type: "check", leftMs };

  const failure = toTaskFailure(cause, cause.failure, timeoutMs, strategy);
  const place = run.place ?? FIRST_ROUND_POSITION;
  // If the round changed nothing, asking the same model again would not help.
  const isNewWork = cause === check && countChecksOf(attempt, cause.parent) === 1;
  const leftMarkers = failure.kind === "merge_failed" && run.collected?.commit !== undefined;
  const repairs = ((isNewWork && failure.kind === "checks_failed") || leftMarkers) && place.repair < strategy.repair;
  const escalates =
    ESCALATABLE_FAILURE_KINDS.has(failure.kind) && !failedToCommit(run) && place.escalation < strategy.escalate.length;
  if (!repairs && !escalates) return { type: "failed", failure, cause };
  if (leftMs <= 0) return failure.reason ? { type: "failed", failure, cause } : late;
  return repairs
    ? { type: "repair", place: { ...place, repair: place.repair + 1 }, cause, leftMs }
    : { type: "escalate", place: { ...place, escalation: place.escalation + 1, repair: 0 }, cause, leftMs };
}

export interface AttemptAndAction {
  attempt: Attempt;
  action: NextAction;
}

/** The flags that a faked pass raises, the gravest first. An honest fix with any other flag comes before these. */
const DOUBTS_ABOUT_A_PASS: FlagCode[][] = [
  ["tests_missing"],
  ["check_config_changed", "tests_deleted"],
  ["tests_edited", "protected_restored"],
];

/** Lower is better, field by field. */
function sortKey({ attempt, action }: AttemptAndAction, wasCutShort: boolean): number[] {
  const { run } = lastRoundWhereAgentRan(attempt);
  const { files = 0, insertions = 0, deletions = 0 } = run.collected?.changes ?? {};
  const check = findFinalCheck(attempt);
  const flags = flagsOfRound({ run, check });
  return [
    // After a cancel, the work that was cut short is worth more than a pass that changed nothing.
    Number(action.type !== "passed" || (wasCutShort && files === 0)),
    // An attempt with no changes has the smallest diff and passes whenever the base does, so it is ranked down.
    Number(files === 0),
    // Files that could not be committed are kept only if their attempt is chosen.
    Number(files === 0 && !failedToCommit(run)),
    Number(action.type !== "passed" && !(action.type === "failed" && action.failure.kind === "checks_failed")),
    ...DOUBTS_ABOUT_A_PASS.map((codes) => Number(codes.some((code) => flags.includes(code)))),
    Number(flags.length > 0),
    check?.comparison?.allowed ? (check.tests?.counts.failed ?? 0) : 0,
    insertions + deletions,
    files,
  ];
}

function compare(a: number[], b: number[]): number {
  return a.map((value, at) => value - (b[at] ?? 0)).find((difference) => difference !== 0) ?? 0;
}

/**
 * Whether an attempt wins under `first_pass`. One with no changes passes whenever the base does, and so does one that
 * fixes nothing under `allow_base_failures`. One with a review flag may have faked its pass.
 */
export function winsUnderFirstPassRule({ attempt, action }: AttemptAndAction): boolean {
  const { run } = lastRoundWhereAgentRan(attempt);
  const check = findFinalCheck(attempt);
  if (action.type !== "passed" || !run.collected?.changes?.files) return false;
  // Until the comparison with the base, it is not known whether tests are missing.
  if (check && (!check.comparison || (check.comparison.allowed && !check.tests?.counts.fixed))) return false;
  return flagsOfRound({ run, check }).length === 0;
}

/** The best attempt: one that passed, then one with no review flag, then the smallest diff, then the first. */
export function chooseBestAttempt(candidates: AttemptAndAction[]): AttemptAndAction {
  const wasCutShort = candidates.some(({ action }) => action.type !== "passed" && action.type !== "failed");
  return candidates.toSorted((a, b) =>
    compare(sortKey(a, wasCutShort), sortKey(b, wasCutShort)),
  )[0] as AttemptAndAction;
}

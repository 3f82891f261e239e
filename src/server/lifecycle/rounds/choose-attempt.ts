import { type Attempt, lastWorkedRound } from "../../store/attempts.js";
import type { AttemptAction } from "./next-action.js";

export interface AttemptCandidate {
  attempt: Attempt;
  action: AttemptAction;
}

/** Lower is better, field by field. */
function sortKey({ attempt, action }: AttemptCandidate): number[] {
  const { run } = lastWorkedRound(attempt);
  const { files = 0, insertions = 0, deletions = 0 } = run.collected?.changes ?? {};
  return [
    Number(action.type !== "passed"),
    // An attempt with no changes has the smallest diff and passes whenever the base does, so it is ranked down.
    Number(files === 0),
    Number(action.type !== "passed" && !(action.type === "failed" && action.failure.kind === "checks_failed")),
    Number((run.collected?.flags.length ?? 0) > 0),
    insertions + deletions,
    files,
  ];
}

function compare(a: number[], b: number[]): number {
  return a.map((value, at) => value - (b[at] ?? 0)).find((difference) => difference !== 0) ?? 0;
}

/** Whether an attempt wins under `first_pass`. One with no changes does not, since it passes whenever the base does. */
export function passedWithChanges({ attempt, action }: AttemptCandidate): boolean {
  return action.type === "passed" && (lastWorkedRound(attempt).run.collected?.changes?.files ?? 0) > 0;
}

/** The best attempt: one that passed, then one with no review flag, then the smallest diff, then the first. */
export function chooseBestAttempt(candidates: AttemptCandidate[]): AttemptCandidate {
  return candidates.toSorted((a, b) => compare(sortKey(a), sortKey(b)))[0] as AttemptCandidate;
}

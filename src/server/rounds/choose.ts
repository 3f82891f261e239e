import { type Attempt, workOf } from "./attempts.js";
import type { Move } from "./next-move.js";

export interface Candidate {
  attempt: Attempt;
  move: Move;
}

/** Lower is better, field by field. */
function rankOf({ attempt, move }: Candidate): number[] {
  const { run } = workOf(attempt);
  const { files = 0, insertions = 0, deletions = 0 } = run.collected?.changes ?? {};
  return [
    Number(move.type !== "passed"),
    // Doing nothing gives the smallest diff of all, and passes wherever the base did.
    Number(files === 0),
    Number(move.type !== "passed" && !(move.type === "failed" && move.failure.kind === "checks_failed")),
    Number((run.collected?.flags.length ?? 0) > 0),
    insertions + deletions,
    files,
  ];
}

function compare(a: number[], b: number[]): number {
  return a.map((value, at) => value - (b[at] ?? 0)).find((difference) => difference !== 0) ?? 0;
}

/** Whether an attempt ends a `first_pass` race. One that did nothing is the quickest, and passes wherever the base did. */
export function winsRace({ attempt, move }: Candidate): boolean {
  return move.type === "passed" && (workOf(attempt).run.collected?.changes?.files ?? 0) > 0;
}

/** The best attempt: one that passed, then one with no review flag, then the smallest diff, then the first. */
export function choose(candidates: Candidate[]): Candidate {
  return candidates.toSorted((a, b) => compare(rankOf(a), rankOf(b)))[0] as Candidate;
}

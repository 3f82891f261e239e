import type { FlagCode } from "../../contract/public/review-flags.js";
import type { AgentJob, RoundPosition, Run } from "./records.js";

export type AgentRun = Run & { job: AgentJob };

/** One run of an agent, and the check of its commit. */
export interface Round {
  run: AgentRun;
  check?: Run | undefined;
}

/** A sequence of one or more rounds, each starting from the commit of the one before. */
export type Attempt = Round[];

/** Sorts an invocation's runs, given in the order in which they were made, into its attempts. */
export function groupRunsIntoAttempts(runs: Run[]): Attempt[] {
  const attempts: Attempt[] = [];
  for (const run of runs.filter((each): each is AgentRun => each.job.type === "agent")) {
    const round = { run, check: runs.find(({ checkOf }) => checkOf === run.id) };
    const index = run.place?.attempt ?? 0;
    attempts[index] = [...(attempts[index] ?? []), round];
  }
  return attempts;
}

export function lastRound(attempt: Attempt): Round {
  return attempt.at(-1) as Round;
}

/** The last round in which an agent ran, which holds the attempt's work. */
export function lastRoundWhereAgentRan(attempt: Attempt): Round {
  return attempt.findLast(({ run }) => run.judged) ?? lastRound(attempt);
}

/** The run whose diff and flags describe an attempt's commit: an earlier one, if the last could not be collected. */
export function lastCollectedRun(attempt: Attempt): AgentRun {
  return (attempt.findLast(({ run }) => run.collected) ?? lastRoundWhereAgentRan(attempt)).run;
}

/** The commit that holds a run's files. */
export function runHeadCommit(run: Run): string {
  return run.collected?.commit ?? run.parent;
}

/** The finished check of an attempt's files. A round that changed nothing has the check of the one before. */
export function findFinalCheck(attempt: Attempt): Run | undefined {
  const head = runHeadCommit(lastRoundWhereAgentRan(attempt).run);
  const isVerdict = (check?: Run): boolean => check?.phase === "done" && check.parent === head && !check.dropped;
  return attempt.findLast(({ check }) => isVerdict(check))?.check;
}

/** The review flags that come from a check's tests. */
export function flagsOfCheck(check: Run | undefined): FlagCode[] {
  const { missing, flaky } = check?.tests?.counts ?? {};
  return [...(missing ? ["tests_missing" as const] : []), ...(flaky ? ["tests_flaky" as const] : [])];
}

export function flagsOfRound({ run, check }: Round): FlagCode[] {
  return [...(run.collected?.flags.map(({ code }) => code) ?? []), ...flagsOfCheck(check)];
}

export function runsInAttempt(attempt: Attempt): Run[] {
  return attempt.flatMap(({ run, check }) => (check ? [run, check] : [run]));
}

/** Whether an agent ran but its files could not be committed. */
export function failedToCommit(run: Run): boolean {
  return run.job.type === "agent" && run.phase === "done" && run.judged === true && !run.collected;
}

export const FIRST_ROUND_POSITION: RoundPosition = { attempt: 0, escalation: 0, repair: 0 };

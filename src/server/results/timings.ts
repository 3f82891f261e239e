import { PHASES, type Timings } from "../../contract/public/results.js";
import type { Invocation, Run, RunPhase } from "../store/records.js";

export function toSeconds(ms: number): number {
  return Math.max(0, Math.round(ms)) / 1000;
}

/** How long a run spent in a phase, up to `now` if it is still in it. */
export function phaseMs({ enteredAt, end }: Run, phase: RunPhase, now: number): number {
  // The engine's times leave out any while in which the server was away.
  if (phase === "work" && end?.started_at && end.finished_at) return end.finished_at - end.started_at;
  const later = PHASES.slice(PHASES.indexOf(phase) + 1).map((next) => enteredAt[next as RunPhase]);
  const entered = enteredAt[phase];
  return entered === undefined ? 0 : (later.find((at) => at !== undefined) ?? now) - entered;
}

/** The times of one attempt, whose runs follow one another. */
export function timingsOf(invocation: Invocation, runs: Run[], now: number): Timings {
  const end = invocation.completedAt ?? now;
  const total = (some: Run[], ...phases: RunPhase[]): number =>
    some.flatMap((run) => phases.map((phase) => phaseMs(run, phase, end))).reduce((sum, ms) => sum + ms, 0);
  const agents = runs.filter(({ job }) => job.type === "agent");
  const checks = runs.filter(({ job }) => job.type === "check");
  const deliveryMs = end - (invocation.chosenAt ?? end);
  return {
    wait_seconds: toSeconds(total(runs, "queued", "backend")),
    prepare_seconds: toSeconds(total(agents, "prepare")),
    run_seconds: toSeconds(total(agents, "work")),
    collect_seconds: toSeconds(total(agents, "collect") + deliveryMs),
    check_seconds: checks.length > 0 ? toSeconds(total(checks, "prepare", "work", "collect")) : undefined,
    wall_seconds: toSeconds(end - invocation.calledAt),
  };
}

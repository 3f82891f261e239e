import { PHASES, type Timings } from "../../contract/public/results.js";
import type { Invocation, Run, RunPhase } from "../store/records.js";

export function msToSeconds(ms: number): number {
  return Math.max(0, Math.round(ms)) / 1000;
}

/** How long a run spent in a phase, up to `now` if it is still in it. */
export function phaseDurationMs({ enteredAt, end }: Run, phase: RunPhase, now: number): number {
  // The engine's times do not include any time in which the server was down.
  if (phase === "work" && end?.started_at && end.finished_at) return end.finished_at - end.started_at;
  const later = PHASES.slice(PHASES.indexOf(phase) + 1).map((next) => enteredAt[next as RunPhase]);
  const entered = enteredAt[phase];
  return entered === undefined ? 0 : (later.find((at) => at !== undefined) ?? now) - entered;
}

/** The times of one attempt, whose runs follow one another. */
export function computeTimings(invocation: Invocation, runs: Run[], now: number): Timings {
  const end = invocation.completedAt ?? now;
  const total = (some: Run[], ...phases: RunPhase[]): number =>
    some.flatMap((run) => phases.map((phase) => phaseDurationMs(run, phase, end))).reduce((sum, ms) => sum + ms, 0);
  const agents = runs.filter(({ job }) => job.type === "agent");
  const checks = runs.filter(({ job }) => job.type === "check");
  const deliveryMs = end - (invocation.chosenAt ?? end);
  return {
    wait_seconds: msToSeconds(total(runs, "queued", "backend")),
    prepare_seconds: msToSeconds(total(agents, "prepare")),
    run_seconds: msToSeconds(total(agents, "work")),
    collect_seconds: msToSeconds(total(agents, "collect") + deliveryMs),
    check_seconds: checks.length > 0 ? msToSeconds(total(checks, "prepare", "work", "collect")) : undefined,
    wall_seconds: msToSeconds(end - invocation.calledAt),
  };
}

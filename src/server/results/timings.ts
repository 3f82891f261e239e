import { PHASES, type Timings } from "../../contract/results.js";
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

export function timingsOf(invocation: Invocation, runs: Run[], now: number): Timings {
  const end = invocation.completedAt ?? now;
  const total = (...phases: RunPhase[]): number =>
    runs.flatMap((run) => phases.map((phase) => phaseMs(run, phase, end))).reduce((sum, ms) => sum + ms, 0);
  const lastDone = runs.at(-1)?.enteredAt.done ?? end;
  return {
    wait_seconds: toSeconds(total("queued", "backend")),
    prepare_seconds: toSeconds(total("prepare")),
    run_seconds: toSeconds(total("work")),
    collect_seconds: toSeconds(total("collect") + (end - lastDone)),
    wall_seconds: toSeconds(end - invocation.calledAt),
  };
}

import type { RunLabel, TimelineEntry } from "../../contract/explain-api.js";
import { PHASES } from "../../contract/results.js";
import { attemptsOf } from "../rounds/attempts.js";
import type { Invocation, Run, RunPhase } from "../store/records.js";
import { phaseMs, toSeconds } from "./timings.js";

/** What a run was for, among all the runs of its invocation. */
export function labelOf(run: Run, runs: Run[]): RunLabel {
  const { id: run_id, job, place } = run;
  const attempts = attemptsOf(runs);
  const rounds = attempts.map((each) => each.findIndex((round) => round.run === run || round.check === run));
  const at = rounds.findIndex((round) => round >= 0);
  if (at < 0) {
    return run.checkOf
      ? { run_id, type: "base_check", title: "checks of the base" }
      : { run_id, type: "check", title: "checks" };
  }
  const [attempt, round] = [at + 1, (rounds[at] ?? 0) + 1];
  const where = `${attempts.length > 1 ? `attempt ${attempt}, ` : ""}round ${round}`;
  const reason = round === 1 ? "" : place?.repair ? " (repair)" : " (escalation)";
  const what = job.type === "agent" ? `${job.agent} on ${job.model}${reason}` : "checks";
  return { run_id, type: job.type, title: `${where}: ${what}`, attempt, round };
}

function entryOf(run: Run, runs: Run[], now: number): TimelineEntry {
  const phases = PHASES.flatMap((phase) => {
    const at = phase === "done" ? undefined : run.enteredAt[phase as RunPhase];
    if (at === undefined) return [];
    return {
      phase: phase === "work" && run.job.type === "check" ? ("check" as const) : phase,
      started_at: new Date(at).toISOString(),
      seconds: toSeconds(phaseMs(run, phase as RunPhase, now)),
    };
  });
  const state = run.phase !== "done" ? "running" : run.dropped ? "cancelled" : run.failure ? "failed" : "completed";
  return { ...labelOf(run, runs), state, kind: state === "failed" ? run.failure?.kind : undefined, phases };
}

/** Every run with its phases, and then the delivery if there is anything to deliver. */
export function timelineOf(invocation: Invocation, runs: Run[], now: number): TimelineEntry[] {
  const { chosenAt, completedAt, delivered, failure, state } = invocation;
  const entries = runs.map((run) => entryOf(run, runs, completedAt ?? now));
  const refused = failure && !runs.some((run) => run.failure) && !invocation.causeRun;
  if (chosenAt === undefined || !(delivered || refused || state === "running")) return entries;
  const seconds = toSeconds((completedAt ?? now) - chosenAt);
  return entries.concat({
    type: "delivery",
    title: "delivery",
    state: state === "running" ? state : delivered ? "completed" : "failed",
    kind: delivered ? undefined : failure?.kind,
    phases: [{ phase: "collect", started_at: new Date(chosenAt).toISOString(), seconds }],
  });
}

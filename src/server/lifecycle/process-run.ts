import type { Run, RunPhase } from "../store/records.js";
import { collectPhase } from "./phases/collect.js";
import { loadModelPhase, preparePhase, queuePhase } from "./phases/queue-and-prepare.js";
import { workPhase } from "./phases/work.js";
import type { TaskContext } from "./task-context.js";

/** Each step takes a run from its stored phase to a later one, and is safe to repeat after a crash. */
const PHASES: Record<Exclude<RunPhase, "done">, (task: TaskContext, run: Run) => Promise<Run>> = {
  queued: queuePhase,
  backend: loadModelPhase,
  prepare: preparePhase,
  work: workPhase,
  collect: collectPhase,
};

export function holdsSchedulerSlot({ phase }: Run): boolean {
  return phase === "backend" || phase === "prepare" || phase === "work";
}

/** Takes a run from its stored phase to `done`. */
export async function processRunPhases(task: TaskContext, stored: Run): Promise<Run> {
  let run = stored;
  while (run.phase !== "done") {
    run = await PHASES[run.phase](task, run);
    if (!holdsSchedulerSlot(run)) task.scheduler.release(run.id);
  }
  return run;
}

import type { Run, RunPhase } from "../store/records.js";
import { collect } from "./after-work.js";
import { prepare, queue, readyBackend } from "./before-work.js";
import type { Drive } from "./drive.js";
import { work } from "./work.js";

/** Each step takes a run from its stored phase to a later one, and is safe to repeat after a crash. */
const STEPS: Record<Exclude<RunPhase, "done">, (drive: Drive, run: Run) => Promise<Run>> = {
  queued: queue,
  backend: readyBackend,
  prepare,
  work,
  collect,
};

export function holdsSlot({ phase }: Run): boolean {
  return phase === "backend" || phase === "prepare" || phase === "work";
}

/** Takes a run from wherever it is to `done`. */
export async function driveRun(drive: Drive, stored: Run): Promise<Run> {
  let run = stored;
  while (run.phase !== "done") {
    run = await STEPS[run.phase](drive, run);
    if (!holdsSlot(run)) drive.scheduler.release(run.id);
  }
  return run;
}

import type { Failure } from "../contract/errors.js";
import type { Run } from "../server/store/records.js";

const INTERRUPTED: Failure = {
  kind: "interrupted",
  message:
    "The agent was still working when the backup was made from which agentbox has been restored; continue the task.",
};

/**
 * Whether a restore keeps what the run has done. Any other starts from the queue again, since it has cost nothing
 * and its dependencies were in a cache. That includes a check that was running.
 */
export function hasWorkToKeep({ phase, job, startedAt }: Run): boolean {
  if (phase === "work") return job.type === "agent" && startedAt !== undefined;
  return phase === "collect" || phase === "done";
}

/** An unfinished run as the restored server should find it. Its container, if one still exists, wrote elsewhere. */
export function adjustRunForRestore(run: Run, backedUpAt: number): Run {
  if (!hasWorkToKeep(run)) {
    const { environment, token, startedAt, stop, ...rest } = run;
    return { ...rest, phase: "queued", enteredAt: { queued: run.enteredAt.queued } };
  }
  if (run.phase !== "work") return run;
  return {
    ...run,
    phase: "collect",
    enteredAt: { ...run.enteredAt, collect: backedUpAt },
    end: { ended: "killed", out_of_memory: false },
    stop: run.stop ?? INTERRUPTED,
  };
}

import type { Phase } from "../../contract/public/results.js";
import type { Store } from "../store/store.js";
import { currentTaskPhase } from "./task-runs.js";

export interface RunningTask {
  id: string;
  isTask: boolean;
  phase: Phase;
}

/** One user's or everyone's running tasks and checks, oldest first. The records of a long queue are not read. */
export function listRunningTasks(store: Store, user?: string): RunningTask[] {
  return store.running(user).map(({ id, queued }) => {
    if (queued) return { id, isTask: true, phase: "queued" };
    const invocation = store.invocations.get(id);
    return { id, isTask: invocation.job.type === "agent", phase: currentTaskPhase(invocation, store.runsOf(id)) };
  });
}

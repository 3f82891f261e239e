import { type ActiveTasks, MAX_ACTIVE_TASKS } from "../../contract/public/live-api.js";
import { listedDelegationSchema } from "../../contract/public/results.js";
import { listRunningTasks } from "../results/running.js";
import { summariseTask } from "../results/task-summary.js";
import type { Call } from "./call.js";

/** Those at work come first, so that no queue is long enough to hide them. */
export function listActiveTasks(call: Call): ActiveTasks {
  const { store, user } = call;
  const everyone = call.admin && call.config.users !== undefined;
  const all = listRunningTasks(store, everyone ? undefined : user).filter(({ isTask }) => isTask);
  const atWork = all.filter(({ phase }) => phase !== "queued");
  const queued = all.filter(({ phase }) => phase === "queued");
  const tasks = [...atWork, ...queued].slice(0, MAX_ACTIVE_TASKS).map(({ id }) => {
    const invocation = store.invocations.get(id);
    return listedDelegationSchema.parse({
      ...summariseTask(call, invocation),
      user: everyone ? invocation.user : undefined,
    });
  });
  return { at_work: atWork.length, queued: queued.length, tasks };
}

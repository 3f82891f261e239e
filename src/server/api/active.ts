import { type ActiveTasks, MAX_ACTIVE_TASKS } from "../../contract/live-api.js";
import { listedDelegationSchema } from "../../contract/results.js";
import { summarise } from "../results/summary.js";
import { phaseOf } from "../results/view.js";
import type { Call } from "./call.js";

/** Those at work come first, so that no queue is long enough to hide them. */
export function listActive(call: Call): ActiveTasks {
  const { store, user } = call;
  const everyone = call.admin && call.config.users !== undefined;
  const clause = "state = 'running' AND job_type = 'agent' ORDER BY created_at";
  const all = everyone ? store.invocations.select(clause) : store.invocations.select(`user = ? AND ${clause}`, user);
  const queued = new Set(all.filter((invocation) => phaseOf(invocation, store.runsOf(invocation.id)) === "queued"));
  const atWork = all.filter((invocation) => !queued.has(invocation));
  const tasks = [...atWork, ...queued]
    .slice(0, MAX_ACTIVE_TASKS)
    .map((invocation) =>
      listedDelegationSchema.parse({ ...summarise(call, invocation), user: everyone ? invocation.user : undefined }),
    );
  return { at_work: atWork.length, queued: queued.size, tasks };
}

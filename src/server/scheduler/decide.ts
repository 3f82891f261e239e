import { Plan } from "./plan.js";
import type { Decision, Engine, Queue, State } from "./state.js";

/**
 * When a queue will have been passed over for too long. The clock is the queue's, and stands while its model works:
 * with one for each task, a backlog would fall due all at once and be served by arrival, a load for every task.
 */
function dueAt({ waiting, held, servedAt }: Queue, { maxWaitMs }: State): number {
  const [head] = waiting;
  return head && held === 0 ? Math.max(head.arrivedAt, servedAt) + maxWaitMs : Number.POSITIVE_INFINITY;
}

function idleSince(engine: Engine, { queues }: State): number {
  const own = queues.filter(({ pool }) => pool.need?.engine === engine.id);
  return Math.max(engine.since, ...own.map(({ servedAt }) => servedAt));
}

function serveByArrival(plan: Plan, queues: readonly Queue[]): void {
  const open = new Set(queues);
  const arrival = (queue: Queue): number => queue.waiting[plan.granted(queue)]?.arrivedAt ?? 0;
  while (open.size > 0) {
    const first = [...open].reduce((a, b) => (arrival(b) < arrival(a) ? b : a));
    if (!plan.serve(first, false)) open.delete(first);
  }
}

/**
 * Who gets a slot, and which engines start and stop. Overdue queues go first and keep their GPUs from the rest, so a
 * resident model drains. The others go by arrival, and take a GPU only from an engine that has nothing left to do.
 * The work grows with the pools and the grants, not with the length of a queue.
 */
export function decide(state: State, now: number): Decision {
  const plan = new Plan(state);
  const queues = state.queues.filter(({ waiting }) => waiting.length > 0);
  const overdue = queues.filter((queue) => dueAt(queue, state) <= now);
  const inTime = queues.filter((queue) => dueAt(queue, state) > now);
  for (const queue of overdue.sort((a, b) => dueAt(a, state) - dueAt(b, state))) {
    // It fills all its slots, since its turn may have cost a load.
    while (plan.serve(queue, true));
  }
  serveByArrival(plan, inTime);

  const alarms = inTime.map((queue) => dueAt(queue, state));
  for (const engine of plan.engines.values()) {
    if (engine.phase === "cleared") plan.decision.drop.push(engine.id);
    if (engine.leases > 0 || (engine.phase !== "ready" && engine.phase !== "starting")) continue;
    if (engine.retiring) plan.stop(engine);
    if (engine.phase !== "ready" || engine.wanted) continue;
    const unloadAt = idleSince(engine, state) + engine.idleMs;
    if (unloadAt <= now) plan.stop(engine);
    else alarms.push(unloadAt);
  }
  const wakeAt = Math.min(...alarms);
  return { ...plan.decision, wakeAt: Number.isFinite(wakeAt) ? wakeAt : undefined };
}

import { DecisionBuilder } from "./decision-builder.js";
import { compareByFairShare, type UserSlotUsage } from "./fair-share.js";
import type { ModelServerState, QueueSnapshot, SchedulerState, SchedulingDecision, SlotRequest } from "./types.js";

function shareGpus({ pool: { need: a } }: QueueSnapshot, { pool: { need: b } }: QueueSnapshot): boolean {
  return a !== undefined && b !== undefined && a.server !== b.server && a.among.some((gpu) => b.among.includes(gpu));
}

/**
 * Whether a queue may take the GPUs from another model's backlog at once. It may if it has a user whose requests all
 * fit in its slots and who has none in the backlog, and the backlog has been served since this queue was. Two backlogs
 * never preempt each other, since that would load a model for every batch of slots.
 */
function mayPreempt(queue: QueueSnapshot, backlog: QueueSnapshot): boolean {
  if (backlog.waiting.length <= backlog.pool.slots || !shareGpus(queue, backlog)) return false;
  if (backlog.held === 0 && backlog.servedAt <= queue.servedAt) return false;
  return [...queue.users].some(([user, requests]) => requests <= queue.pool.slots && !backlog.users.has(user));
}

/**
 * When a queue becomes overdue. The time is counted for the queue as a whole, and not while its model works. If each
 * task had its own, a backlog would be overdue all at once and be served by arrival, with a model load for each task.
 */
function dueAt(queue: QueueSnapshot, { queues, maxWaitMs }: SchedulerState): number {
  const { waitingSince, held, servedAt } = queue;
  if (waitingSince === undefined || held > 0) return Number.POSITIVE_INFINITY;
  return Math.max(waitingSince, servedAt) + (queues.some((other) => mayPreempt(queue, other)) ? 0 : maxWaitMs);
}

function idleSince(server: ModelServerState, { queues }: SchedulerState): number {
  const own = queues.filter(({ pool }) => pool.need?.server === server.id);
  return Math.max(server.since, ...own.map(({ servedAt }) => servedAt));
}

/** Serves first the queue whose user holds the least of the host, and on a tie the one with the oldest request. */
function serveFairly(builder: DecisionBuilder, queues: readonly QueueSnapshot[], state: SchedulerState): void {
  const open = new Set(queues);
  const usageByUser = new Map(state.usageByUser);
  const head = (queue: QueueSnapshot): SlotRequest => queue.waiting.at(builder.granted(queue)) as SlotRequest;
  const leastServed = ({ users }: QueueSnapshot): UserSlotUsage =>
    [...users.keys()]
      .map((user) => usageByUser.get(user) as UserSlotUsage)
      .sort(compareByFairShare)[0] as UserSlotUsage;
  const compare = (a: QueueSnapshot, b: QueueSnapshot): number =>
    compareByFairShare(leastServed(a), leastServed(b)) || head(a).arrivedAt - head(b).arrivedAt;
  while (open.size > 0) {
    const first = [...open].reduce((a, b) => (compare(b, a) < 0 ? b : a));
    const [{ user }, before] = [head(first), builder.granted(first)];
    if (!builder.serve(first, false)) open.delete(first);
    const usage = usageByUser.get(user) as UserSlotUsage;
    if (first.pool.agents) usageByUser.set(user, { ...usage, held: usage.held + builder.granted(first) - before });
  }
}

/**
 * Decides who gets a slot, and which model servers start and stop. Overdue queues go first and reserve their GPUs, so
 * the loaded model gets no new tasks. The others take a GPU only from an idle model server. The work grows with the
 * number of pools and grants, not with the length of a queue.
 */
export function decideSchedule(state: SchedulerState, now: number): SchedulingDecision {
  const builder = new DecisionBuilder(state);
  const queues = state.queues.filter(({ waiting }) => waiting.length > 0);
  const overdue = queues.filter((queue) => dueAt(queue, state) <= now);
  const inTime = queues.filter((queue) => dueAt(queue, state) > now);
  for (const queue of overdue.sort((a, b) => dueAt(a, state) - dueAt(b, state))) {
    // An overdue queue fills all its slots, since serving it may cost a model load.
    while (builder.serve(queue, true));
  }
  serveFairly(builder, inTime, state);

  const wakeTimes = inTime.map((queue) => dueAt(queue, state));
  for (const server of builder.modelServers.values()) {
    if (server.phase === "cleared") builder.decision.drop.push(server.id);
    if (server.leases > 0 || (server.phase !== "ready" && server.phase !== "starting")) continue;
    if (server.retiring) builder.stop(server);
    if (server.phase !== "ready" || server.wanted) continue;
    const unloadAt = idleSince(server, state) + server.idleMs;
    if (unloadAt <= now) builder.stop(server);
    else wakeTimes.push(unloadAt);
  }
  const wakeAt = Math.min(...wakeTimes);
  return { ...builder.decision, wakeAt: Number.isFinite(wakeAt) ? wakeAt : undefined };
}

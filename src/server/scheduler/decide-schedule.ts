import { DecisionBuilder } from "./decision-builder.js";
import { compareByFairShare, type UserSlotUsage } from "./fair-share.js";
import type { ModelServer, QueueSnapshot, SchedulerState, SchedulingDecision, SlotRequest } from "./state.js";

function shareGpus({ pool: { need: a } }: QueueSnapshot, { pool: { need: b } }: QueueSnapshot): boolean {
  return a !== undefined && b !== undefined && a.server !== b.server && a.among.some((gpu) => b.among.includes(gpu));
}

/**
 * Whether a user whom one turn would serve stands behind the backlog of others on another model. The backlog has a turn
 * between two of theirs. Two backlogs do not cut in on each other, since that would cost a load for every turn.
 */
function mayPreempt(queue: QueueSnapshot, backlog: QueueSnapshot): boolean {
  if (backlog.waiting.length <= backlog.pool.slots || !shareGpus(queue, backlog)) return false;
  if (backlog.held === 0 && backlog.servedAt <= queue.servedAt) return false;
  return [...queue.users].some(([user, requests]) => requests <= queue.pool.slots && !backlog.users.has(user));
}

/**
 * When a queue will have been passed over for too long. The clock is the queue's, and stands while its model works:
 * with one for each task, a backlog would fall due all at once and be served by arrival, a load for every task.
 */
function dueAt(queue: QueueSnapshot, { queues, maxWaitMs }: SchedulerState): number {
  const { waitingSince, held, servedAt } = queue;
  if (waitingSince === undefined || held > 0) return Number.POSITIVE_INFINITY;
  return Math.max(waitingSince, servedAt) + (queues.some((other) => mayPreempt(queue, other)) ? 0 : maxWaitMs);
}

function idleSince(server: ModelServer, { queues }: SchedulerState): number {
  const own = queues.filter(({ pool }) => pool.need?.server === server.id);
  return Math.max(server.since, ...own.map(({ servedAt }) => servedAt));
}

/** The queue with the user who has least of the host goes first, and of equals the one whose head came first. */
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
 * Who gets a slot, and which engines start and stop. Overdue queues go first and keep their GPUs from the rest, so a
 * resident model drains. The others go in turn, and take a GPU only from an engine that has nothing left to do.
 * The work grows with the pools and the grants, not with the length of a queue.
 */
export function decideSchedule(state: SchedulerState, now: number): SchedulingDecision {
  const builder = new DecisionBuilder(state);
  const queues = state.queues.filter(({ waiting }) => waiting.length > 0);
  const overdue = queues.filter((queue) => dueAt(queue, state) <= now);
  const inTime = queues.filter((queue) => dueAt(queue, state) > now);
  for (const queue of overdue.sort((a, b) => dueAt(a, state) - dueAt(b, state))) {
    // It fills all its slots, since its turn may have cost a load.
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

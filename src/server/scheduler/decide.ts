import { Plan } from "./plan.js";
import { compareStandings, type Standing } from "./shares.js";
import type { Claim, Decision, Engine, Queue, State } from "./state.js";

function shareGpus({ pool: { need: a } }: Queue, { pool: { need: b } }: Queue): boolean {
  return a !== undefined && b !== undefined && a.engine !== b.engine && a.among.some((gpu) => b.among.includes(gpu));
}

/**
 * Whether a user whom one turn would serve stands behind the backlog of others on another model. The backlog has a turn
 * between two of theirs. Two backlogs do not cut in on each other, since that would cost a load for every turn.
 */
function cutsIn(queue: Queue, backlog: Queue): boolean {
  if (backlog.waiting.length <= backlog.pool.slots || !shareGpus(queue, backlog)) return false;
  if (backlog.held === 0 && backlog.servedAt <= queue.servedAt) return false;
  return [...queue.users].some(([user, claims]) => claims <= queue.pool.slots && !backlog.users.has(user));
}

/**
 * When a queue will have been passed over for too long. The clock is the queue's, and stands while its model works:
 * with one for each task, a backlog would fall due all at once and be served by arrival, a load for every task.
 */
function dueAt(queue: Queue, { queues, maxWaitMs }: State): number {
  const { waitingSince, held, servedAt } = queue;
  if (waitingSince === undefined || held > 0) return Number.POSITIVE_INFINITY;
  return Math.max(waitingSince, servedAt) + (queues.some((other) => cutsIn(queue, other)) ? 0 : maxWaitMs);
}

function idleSince(engine: Engine, { queues }: State): number {
  const own = queues.filter(({ pool }) => pool.need?.engine === engine.id);
  return Math.max(engine.since, ...own.map(({ servedAt }) => servedAt));
}

/** The queue with the user who has least of the host goes first, and of equals the one whose head came first. */
function serveInTurn(plan: Plan, queues: readonly Queue[], state: State): void {
  const open = new Set(queues);
  const standings = new Map(state.standings);
  const head = (queue: Queue): Claim => queue.waiting.at(plan.granted(queue)) as Claim;
  const neediest = ({ users }: Queue): Standing =>
    [...users.keys()].map((user) => standings.get(user) as Standing).sort(compareStandings)[0] as Standing;
  const compare = (a: Queue, b: Queue): number =>
    compareStandings(neediest(a), neediest(b)) || head(a).arrivedAt - head(b).arrivedAt;
  while (open.size > 0) {
    const first = [...open].reduce((a, b) => (compare(b, a) < 0 ? b : a));
    const [{ user }, before] = [head(first), plan.granted(first)];
    if (!plan.serve(first, false)) open.delete(first);
    const standing = standings.get(user) as Standing;
    if (first.pool.agents) standings.set(user, { ...standing, held: standing.held + plan.granted(first) - before });
  }
}

/**
 * Who gets a slot, and which engines start and stop. Overdue queues go first and keep their GPUs from the rest, so a
 * resident model drains. The others go in turn, and take a GPU only from an engine that has nothing left to do.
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
  serveInTurn(plan, inTime, state);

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

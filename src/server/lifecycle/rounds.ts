import { attemptsOf, checkOfWork, runsIn, workOf } from "../rounds/attempts.js";
import { recordBaseResult } from "../rounds/base-check.js";
import { type Candidate, choose, winsRace } from "../rounds/choose.js";
import { BASE, runFor } from "../rounds/new-runs.js";
import { nextMove } from "../rounds/next-move.js";
import type { Run, Strategy } from "../store/records.js";
import { conversationRef, type Drive, persist } from "./drive.js";
import { driveRun } from "./run.js";

interface Standing {
  candidates: Candidate[];
  unfinished: Run[];
  /** Whether an unfinished run is no longer needed. */
  isSurplus(run: Run): boolean;
}

const always = (): boolean => true;

/** Stores the runs that are due, and says where the attempts stand. */
function advance(drive: Drive, strategy: Strategy): Standing {
  const { store } = drive;
  const invocation = store.invocations.get(drive.id);
  const runs = store.runsOf(drive.id);
  const baseCheck = runs.find(({ checkOf }) => checkOf === BASE);
  if (baseCheck?.phase === "done" && invocation.basePassed === undefined)
    recordBaseResult(store, invocation, baseCheck);

  const candidates = attemptsOf(runs).map((attempt) => ({
    attempt,
    move: nextMove(attempt, invocation.job.timeoutMs, strategy),
  }));
  const decided = strategy.firstPass && candidates.some(winsRace);
  const due =
    decided || drive.halt.aborted
      ? []
      : candidates.flatMap(({ attempt, move }) => runFor(invocation, strategy, attempt, move) ?? []);
  for (const run of due) store.runs.put(run.id, run);

  const unfinished = [...runs.filter(({ phase }) => phase !== "done"), ...due];
  // The base's result is only there to be compared with another.
  const baseMatters = unfinished.length > 1 || candidates.some(({ attempt }) => checkOfWork(attempt));
  return { candidates, unfinished, isSurplus: ({ checkOf }) => (checkOf === BASE ? !baseMatters : decided) };
}

/** Frees the workspaces of earlier rounds while later ones work. What this misses is freed at the end. */
function releaseSpent(drive: Drive, candidates: Candidate[], released: Set<string>): void {
  const spent = candidates.flatMap(({ attempt }) => runsIn(attempt).filter((run) => run !== workOf(attempt).run));
  for (const { id: run, phase, enteredAt } of spent) {
    if (phase !== "done" || !enteredAt.prepare || released.has(run)) continue;
    released.add(run);
    drive
      .launcher("release_workspace", { ...conversationRef(drive), run, keep: false }, drive.shutdown)
      .catch(() => {});
  }
}

/** Drives every attempt through its rounds, side by side, and gives the best once no run is left. */
export async function driveRounds(drive: Drive, strategy: Strategy): Promise<Candidate> {
  const { store, shutdown } = drive;
  const drivers = new Map<string, { drop: AbortController; done: Promise<unknown> }>();
  const released = new Set<string>();
  const start = (id: string, drop: AbortController): Promise<unknown> => {
    const own = { ...drive, board: drive.board.forRun(id), halt: AbortSignal.any([drive.halt, drop.signal]) };
    // Each tries again by itself, since starting over from outside would put a second driver on the others.
    return persist(own, shutdown, () => driveRun(own, store.runs.get(id)), always).finally(() => drivers.delete(id));
  };
  try {
    for (;;) {
      const step = async (): Promise<Standing> => store.transaction(() => advance(drive, strategy));
      const { candidates, unfinished, isSurplus } = await persist(drive, shutdown, step, always);
      if (unfinished.length === 0 && drivers.size === 0) return choose(candidates);
      for (const run of unfinished) {
        const drop = drivers.get(run.id)?.drop ?? new AbortController();
        if (isSurplus(run)) drop.abort();
        if (!drivers.has(run.id)) drivers.set(run.id, { drop, done: start(run.id, drop) });
      }
      drive.board.changed(drive.id);
      releaseSpent(drive, candidates, released);
      await Promise.race([...drivers.values()].map(({ done }) => done));
    }
  } finally {
    await Promise.allSettled([...drivers.values()].map(({ done }) => done));
  }
}

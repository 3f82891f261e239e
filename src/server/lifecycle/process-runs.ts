import {
  findFinalCheck,
  groupRunsIntoAttempts,
  lastRoundWhereAgentRan,
  runsInAttempt,
} from "../store/attempt-rounds.js";
import type { AttemptStrategy, Run, RunPhase } from "../store/records.js";
import { runCollectPhase } from "./phases/collect.js";
import { runLoadModelPhase, runPreparePhase, runQueuePhase } from "./phases/queue-and-prepare.js";
import { runWorkPhase } from "./phases/run-sandbox.js";
import { compareChecksWithBase } from "./rounds/compare-with-base.js";
import { BASE_CHECK_MARKER, createNextRun } from "./rounds/create-runs.js";
import {
  type AttemptAndAction,
  chooseBestAttempt,
  decideNextAction,
  winsUnderFirstPassRule,
} from "./rounds/next-action.js";
import { retryUntilShutdown } from "./step-retries.js";
import { conversationRef, type TaskContext } from "./task-context-helpers.js";

/** Each step takes a run from its stored phase to a later one, and is safe to repeat after a crash. */
const PHASES: Record<Exclude<RunPhase, "done">, (task: TaskContext, run: Run) => Promise<Run>> = {
  queued: runQueuePhase,
  backend: runLoadModelPhase,
  prepare: runPreparePhase,
  work: runWorkPhase,
  collect: runCollectPhase,
};

export function holdsSchedulerSlot({ phase }: Run): boolean {
  return phase === "backend" || phase === "prepare" || phase === "work";
}

/** Takes a run from its stored phase to `done`. */
export async function processRunPhases(task: TaskContext, stored: Run): Promise<Run> {
  let run = stored;
  while (run.phase !== "done") {
    run = await PHASES[run.phase](task, run);
    if (!holdsSchedulerSlot(run)) task.scheduler.release(run.id);
  }
  return run;
}

interface RoundsState {
  candidates: AttemptAndAction[];
  unfinished: Run[];
  /** Whether an unfinished run is no longer needed. */
  isUnneeded(run: Run): boolean;
}

/** Stores the runs that should start next, and returns the state of all attempts. */
function queueNextRuns(task: TaskContext, strategy: AttemptStrategy): RoundsState {
  const { store } = task;
  const runs = compareChecksWithBase(task, task.id);
  const invocation = store.invocations.get(task.id);

  const candidates = groupRunsIntoAttempts(runs).map((attempt) => ({
    attempt,
    action: decideNextAction(attempt, invocation.job.timeoutMs, strategy),
  }));
  const decided = strategy.firstPass && candidates.some(winsUnderFirstPassRule);
  const due =
    decided || task.interrupt.aborted
      ? []
      : candidates.flatMap(({ attempt, action }) => createNextRun(invocation, strategy, attempt, action) ?? []);
  for (const run of due) store.runs.put(run.id, run);

  const unfinished = [...runs.filter(({ phase }) => phase !== "done"), ...due];
  // The base's check matters only if there is another check to compare it with.
  const baseMatters =
    unfinished.some(({ checkOf }) => checkOf !== BASE_CHECK_MARKER) ||
    candidates.some(({ attempt }) => findFinalCheck(attempt));
  return {
    candidates,
    unfinished,
    isUnneeded: ({ checkOf }) => (checkOf === BASE_CHECK_MARKER ? !baseMatters : decided),
  };
}

/** Frees the workspaces of earlier rounds while later ones work. What this misses is freed at the end. */
function releaseEarlierWorkspaces(task: TaskContext, candidates: AttemptAndAction[], released: Set<string>): void {
  const earlier = candidates.flatMap(({ attempt }) =>
    runsInAttempt(attempt).filter((run) => run !== lastRoundWhereAgentRan(attempt).run),
  );
  for (const { id: run, phase, enteredAt } of earlier) {
    if (phase !== "done" || !enteredAt.prepare || released.has(run)) continue;
    released.add(run);
    task.launcher("release_workspace", { ...conversationRef(task), run, keep: false }, task.shutdown).catch(() => {});
  }
}

/** Runs all attempts through their rounds in parallel, and returns the best once every run has ended. */
export async function runAttemptsAndPickBest(task: TaskContext, strategy: AttemptStrategy): Promise<AttemptAndAction> {
  const { store } = task;
  const active = new Map<string, { cancel: AbortController; done: Promise<unknown> }>();
  const released = new Set<string>();
  const start = (id: string, cancel: AbortController): Promise<unknown> => {
    const own = {
      ...task,
      events: task.events.forRun(id),
      interrupt: AbortSignal.any([task.interrupt, cancel.signal]),
    };
    // Each run retries by itself, since restarting this whole function would process the other runs twice.
    return retryUntilShutdown(own, () => processRunPhases(own, store.runs.get(id))).finally(() => active.delete(id));
  };
  try {
    for (;;) {
      const step = async (): Promise<RoundsState> => store.transaction(() => queueNextRuns(task, strategy));
      const { candidates, unfinished, isUnneeded } = await retryUntilShutdown(task, step);
      if (unfinished.length === 0 && active.size === 0) return chooseBestAttempt(candidates);
      for (const run of unfinished) {
        const cancel = active.get(run.id)?.cancel ?? new AbortController();
        if (isUnneeded(run)) cancel.abort();
        if (!active.has(run.id)) active.set(run.id, { cancel, done: start(run.id, cancel) });
      }
      task.events.changed(task.id);
      releaseEarlierWorkspaces(task, candidates, released);
      await Promise.race([...active.values()].map(({ done }) => done));
    }
  } finally {
    await Promise.allSettled([...active.values()].map(({ done }) => done));
  }
}

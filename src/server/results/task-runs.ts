import { addUsage, NO_USAGE } from "../../contract/public/add-usage.js";
import type { Phase } from "../../contract/public/results.js";
import type { Usage } from "../../contract/public/token-usage.js";
import { type AgentRun, type Attempt, groupRunsIntoAttempts, lastRoundWhereAgentRan } from "../store/attempt-rounds.js";
import type { Invocation, Run } from "../store/records.js";
import type { Store } from "../store/store.js";

/** A delegation's runs, grouped as its result shows them. */
export interface TaskRuns {
  runs: Run[];
  attempts: Attempt[];
  /** The chosen attempt, or until there is one, the one that is furthest on. */
  attempt: Attempt;
  /** The agent's run that the result describes. */
  mainRun: AgentRun;
}

/** The unfinished run that says most about what is going on: an agent's before a check, and a working one first. */
export function findActiveRun(runs: Run[]): Run | undefined {
  const unfinished = runs.filter(({ phase }) => phase !== "done");
  const agents = unfinished.filter(({ job }) => job.type === "agent");
  return agents.find(({ phase }) => phase === "work") ?? agents[0] ?? unfinished.at(-1);
}

export function loadTaskRuns(store: Store, { id, chosenAttempt }: Invocation): TaskRuns {
  const runs = store.runsOf(id);
  const attempts = groupRunsIntoAttempts(runs);
  const active = findActiveRun(runs);
  const isActive = (attempt: Attempt): boolean =>
    attempt.some(({ run, check }) => active && [run, check].includes(active));
  const attempt = (attempts[chosenAttempt ?? attempts.findIndex(isActive)] ?? attempts[0]) as Attempt;
  const mainRun = attempt.find(({ run }) => run === active)?.run ?? lastRoundWhereAgentRan(attempt).run;
  return { runs, attempts, attempt, mainRun };
}

/** The public phase. A check's sandbox counts as `check`. Between runs and in delivery, the last one's phase holds. */
export function currentTaskPhase({ state, job }: Invocation, runs: Run[]): Phase {
  if (state !== "running") return "done";
  const active = findActiveRun(runs);
  if (job.type === "check") return active?.phase === "queued" || active?.phase === "prepare" ? active.phase : "check";
  const latest = active ?? runs.toSorted((a, b) => (a.enteredAt.done ?? 0) - (b.enteredAt.done ?? 0)).at(-1);
  if (latest?.job.type === "check") return "check";
  return active?.phase ?? "collect";
}

/** One user's or everyone's running tasks and checks, oldest first. The records of a long queue are not read. */
export function listRunningTasks(store: Store, user?: string): { id: string; isTask: boolean; phase: Phase }[] {
  return store.listRunning(user).map(({ id, queued }) => {
    if (queued) return { id, isTask: true, phase: "queued" };
    const invocation = store.invocations.get(id);
    return { id, isTask: invocation.job.type === "agent", phase: currentTaskPhase(invocation, store.runsOf(id)) };
  });
}

export function sumUsage(store: Store, invocations: Invocation[]): Usage {
  return invocations.flatMap(({ id }) => store.runsOf(id).map(({ usage }) => usage)).reduce(addUsage, NO_USAGE);
}

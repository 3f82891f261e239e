import { scoreLastRound } from "../lifecycle/evaluation-steps.js";
import { groupRunsIntoAttempts } from "../store/attempt-rounds.js";
import type { Store } from "../store/store.js";
import { isScoredTry, totalSpending } from "./score-pairs.js";

const MAX_TRIES = 5000;
const MAX_TASKS = 200;

/** For each model in each attempt at a checked task, whether its last round passed. */
function listCheckedWork(store: Store, user: string, commonDir: string): { model: string; passed: boolean }[] {
  return store
    .latestCheckedTasks(user, commonDir, MAX_TASKS)
    .flatMap(({ id }) => groupRunsIntoAttempts(store.runsOf(id)))
    .flatMap((attempt) =>
      attempt.flatMap(({ run }, at) => {
        if (attempt[at + 1]?.run.job.model === run.job.model) return [];
        const { solved } = scoreLastRound(attempt.slice(0, at + 1));
        return solved === undefined ? [] : { model: run.job.model, passed: solved };
      }),
    );
}

/** Returns a function that says in one line how a model has done for this user in this repository, if it has worked there. */
export function createModelScoreSummariser(
  store: Store,
  user: string,
  commonDir: string,
): (model: string) => string | undefined {
  const tries = store
    .latestTryOutcomes(user, commonDir, MAX_TRIES)
    .filter((each) => isScoredTry(each) && !each.basePassed);
  const work = listCheckedWork(store, user, commonDir);
  return (name) => {
    const [own, checked] = [tries.filter(({ model }) => model === name), work.filter(({ model }) => model === name)];
    const solved = own.filter((outcome) => outcome.solved).length;
    const usd = totalSpending(own).cost_usd;
    const each = (usd ?? 0) / solved;
    const cost = usd && solved > 0 ? ` at $${each.toFixed(each < 0.1 ? 4 : 2)} each` : "";
    const parts = [
      own.length > 0 && `solved ${solved} of ${own.length} in evaluations${cost}`,
      checked.length > 0 &&
        `passed ${checked.filter(({ passed }) => passed).length} of ${checked.length} checked tasks`,
    ];
    return parts.filter(Boolean).join("; ") || undefined;
  };
}

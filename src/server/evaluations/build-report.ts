import { AgentboxError } from "../../contract/errors.js";
import type {
  AgentModelPair,
  EvaluationList,
  EvaluationReport,
  EvaluationTryRow,
} from "../../contract/public/evaluation-api.js";
import type { Warning } from "../../contract/public/results.js";
import { sha256OfJson } from "../../util/digest.js";
import { formatTruncatedList } from "../../util/format-count.js";
import type { Caller } from "../access/caller.js";
import type { Evaluation, TryOutcome } from "../store/evaluation-records.js";
import type { Store } from "../store/store.js";
import { findCheapestModelOrder } from "./cheapest-model-order.js";
import { comparePairs, isScoredTry, type PairOutcomes, scorePair } from "./score-pairs.js";

const MAX_LISTED = 100;
const MAX_NAMED_TASKS = 10;

const SEEN_HISTORY: Warning = {
  code: "history_may_be_known",
  message:
    "If this repository is public, a model may have seen these commits in training, and will score higher than on new work.",
};

export function evaluationTryKey(taskKey: string, { agent, model }: AgentModelPair, number: number): string {
  return sha256OfJson(taskKey, agent, model, number);
}

function loadOutcomes(store: Store, { tasks, pairs, tries }: Evaluation): PairOutcomes<TryOutcome>[] {
  const numbers = Array.from({ length: tries }, (_, index) => index + 1);
  return pairs.map((pair) => ({
    ...pair,
    byTask: tasks.map(({ key }) =>
      numbers.map((number) => store.tryOutcomes.find(evaluationTryKey(key, pair, number))),
    ),
  }));
}

function describe(
  store: Store,
  evaluation: Evaluation,
  pairs: PairOutcomes[],
): Omit<EvaluationList["evaluations"][number], "pairs"> {
  const { id, user, repo, tasks, tries, startedAt } = evaluation;
  const ofBatch = store.batches.find(id)?.state;
  const isWhole = pairs.every(({ byTask }) => byTask.flat().every(isScoredTry));
  const state = isWhole ? "completed" : ofBatch === "running" || ofBatch === "cancelled" ? ofBatch : "failed";
  return {
    evaluation_id: id,
    state,
    user,
    repo,
    started_at: new Date(startedAt).toISOString(),
    tasks: tasks.length,
    tries,
  };
}

function listTries({ tasks }: Evaluation, pairs: PairOutcomes<TryOutcome>[]): EvaluationTryRow[] {
  return pairs.flatMap(({ agent, model, byTask }) =>
    tasks.flatMap(({ label: task }, index) =>
      (byTask[index] ?? []).flatMap((outcome, at) => {
        if (!outcome) return [];
        const { handle, solved, kind, spent } = outcome;
        return { task, agent, model, try: at + 1, handle, solved, kind, ...spent };
      }),
    ),
  );
}

function invalidTaskWarnings(labels: string[]): Warning[] {
  const named = formatTruncatedList(
    labels.map((label) => JSON.stringify(label)),
    MAX_NAMED_TASKS,
  );
  const message = `These tasks are left out, since their tests pass with no work at all: ${named}.`;
  return labels.length > 0 ? [{ code: "task_passes_on_base", message }] : [];
}

export function buildReport(store: Store, evaluation: Evaluation, withOutcomes = false): EvaluationReport {
  const all = loadOutcomes(store, evaluation);
  const isValid = (_: unknown, task: number): boolean =>
    !all.some(({ byTask }) => byTask[task]?.some((outcome) => outcome?.basePassed));
  const ranked = all
    .map((pair) => ({ ...pair, byTask: pair.byTask.filter(isValid) }))
    .map((pair) => ({ pair, score: scorePair(pair) }))
    .sort((a, b) => (b.score.solved_rate ?? -1) - (a.score.solved_rate ?? -1));
  const tried = ranked.filter(({ score }) => score.tries > 0).map(({ pair }) => pair);
  const summary = describe(store, evaluation, all);
  const unfinished = {
    code: "tries_missing",
    message:
      "Some tries do not count or did not run; once the cause is gone, run the evaluation again to make only those.",
  };
  return {
    ...summary,
    pairs: ranked.map(({ score }) => score),
    comparisons: tried.flatMap((first, at) => tried.slice(at + 1).map((second) => comparePairs(first, second))),
    ladder: findCheapestModelOrder(
      tried.map((pair) => ({ ...pair, byTask: pair.byTask.map((each) => each.filter(isScoredTry)) })),
    ),
    outcomes: withOutcomes ? listTries(evaluation, all) : undefined,
    warnings: [
      ...invalidTaskWarnings(evaluation.tasks.filter((task, at) => !isValid(task, at)).map(({ label }) => label)),
      ...(["failed", "cancelled"].includes(summary.state) ? [unfinished] : []),
      SEEN_HISTORY,
    ],
  };
}

/** Except for an admin, another user's is reported as not found. */
export function findEvaluation(store: Store, { user, admin }: Caller, id: string | undefined): Evaluation {
  const found = id === undefined ? store.latestEvaluations(user, 1)[0] : store.evaluations.find(id.toLowerCase());
  if (found && (admin || found.user === user)) return found;
  const sentence =
    id === undefined
      ? "You have no evaluation yet; start one with `agentbox eval run`."
      : `No evaluation has the id ${JSON.stringify(id)}; \`agentbox eval list\` shows the ids.`;
  throw new AgentboxError("not_found", sentence);
}

export function listEvaluations(store: Store, { user, admin }: Caller): EvaluationList {
  const evaluations = store
    .latestEvaluations(admin ? undefined : user, MAX_LISTED)
    .map((each) => ({ ...describe(store, each, loadOutcomes(store, each)), pairs: each.pairs }));
  return { evaluations };
}

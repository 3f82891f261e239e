import type { AgentModelPair, ModelEscalationOrder } from "../../contract/public/evaluation-api.js";
import type { TryOutcome } from "../store/evaluation-records.js";
import { mean } from "./statistics.js";

type Try = Pick<TryOutcome, "solved" | "escalates" | "spent">;

/** A pair's tries that count, by task. */
export type PairTries = AgentModelPair & { byTask: Try[][] };

/** Sums of the same shares in another order differ by less. */
const EPSILON = 1e-9;

/** What a list of models is expected to do with a task. */
interface Forecast {
  agent: string;
  models: string[];
  /** By task, the chance that it goes on to a further model. */
  reach: number[];
  solved: number;
  usd: number;
  tokens: number;
  minutes: number;
}

function addModel(before: Forecast, { model, byTask }: PairTries): Forecast {
  const ofTask = (value: (each: Try) => number): number[] =>
    byTask.map((tries, task) => (before.reach[task] as number) * mean(tries.map(value)));
  return {
    agent: before.agent,
    models: [...before.models, model],
    reach: ofTask(({ escalates }) => Number(escalates)),
    solved: before.solved + mean(ofTask(({ solved }) => Number(solved))),
    usd: before.usd + mean(ofTask(({ spent }) => spent.cost_usd ?? 0)),
    tokens: before.tokens + mean(ofTask(({ spent }) => spent.tokens)),
    minutes: before.minutes + mean(ofTask(({ spent }) => spent.minutes)),
  };
}

function isBetter(a: Forecast, b: Forecast, unit: "usd" | "tokens"): boolean {
  const differences = [
    b.solved - a.solved,
    a[unit] - b[unit],
    a.minutes - b.minutes,
    a.models.length - b.models.length,
  ];
  return (differences.find((difference) => Math.abs(difference) > EPSILON) ?? 0) < 0;
}

/** The best order of each set of one agent's models. What reaches a model depends on the set before it, and not on its order. */
function orderEachSet(agent: string, pairs: PairTries[], tasks: number, unit: "usd" | "tokens"): Forecast[] {
  const best: Forecast[] = [
    { agent, models: [], reach: Array(tasks).fill(1), solved: 0, usd: 0, tokens: 0, minutes: 0 },
  ];
  for (let set = 0; set < 2 ** pairs.length; set++) {
    for (const [index, pair] of pairs.entries()) {
      const larger = set | (1 << index);
      if (larger === set) continue;
      const [next, known] = [addModel(best[set] as Forecast, pair), best[larger]];
      if (!known || isBetter(next, known, unit)) best[larger] = next;
    }
  }
  return best.slice(1);
}

/** Of the ladders that are expected to solve the most, the cheapest, then the quickest, then the shortest. */
export function findCheapestModelOrder(all: PairTries[]): ModelEscalationOrder | undefined {
  const tried = all.filter(({ byTask }) => byTask.some((tries) => tries.length > 0));
  const isShared = (_: Try[], task: number): boolean => tried.every(({ byTask }) => byTask[task]?.length);
  const pairs = tried.map((pair) => ({ ...pair, byTask: pair.byTask.filter(isShared) }));
  const tasks = pairs[0]?.byTask.length ?? 0;
  if (tasks === 0) return undefined;
  const isPriced = pairs.every(({ byTask }) => byTask.flat().every(({ spent }) => spent.cost_usd !== undefined));
  const unit = isPriced ? "usd" : "tokens";
  const { agent, models, solved, usd, tokens, minutes } = [...new Set(pairs.map((pair) => pair.agent))]
    .flatMap((name) =>
      orderEachSet(
        name,
        pairs.filter((pair) => pair.agent === name),
        tasks,
        unit,
      ),
    )
    .reduce((best, each) => (isBetter(each, best, unit) ? each : best));
  if (solved === 0) return undefined;
  const [model = "", ...escalate] = models;
  const per_task = { cost_usd: isPriced ? usd : undefined, tokens, minutes };
  return {
    agent,
    model,
    escalate,
    tasks,
    solved_rate: Math.min(1, solved),
    per_task,
    cheapest_in: isPriced ? "cost_usd" : "tokens",
  };
}

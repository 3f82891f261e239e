import type { AgentModelPair, PairComparison, PairScore, Spending } from "../../contract/public/evaluation-api.js";
import type { TryOutcome } from "../store/evaluation-records.js";
import { mean, signTest, sum, wilsonInterval } from "./statistics.js";

const SIGNIFICANCE = 0.05;

type Try = Pick<TryOutcome, "solved" | "kind" | "spent">;

/** A pair's tries by task. One that has not ended is undefined. */
export type PairOutcomes<T = Try> = AgentModelPair & { byTask: (T | undefined)[][] };

export const isScoredTry = <T extends Try>(each: T | undefined): each is T => each?.solved !== undefined;

export function totalSpending(tries: Try[]): Spending {
  const costs = tries.flatMap(({ spent }) => spent.cost_usd ?? []);
  return {
    cost_usd: costs.length === tries.length ? Math.round(sum(costs) * 1e9) / 1e9 : undefined,
    tokens: sum(tries.map(({ spent }) => spent.tokens)),
    minutes: sum(tries.map(({ spent }) => spent.minutes)),
  };
}

function countByKind(tries: Try[]): Record<string, number> {
  const kinds = tries.flatMap(({ kind }) => kind ?? []).sort();
  return Object.fromEntries(kinds.map((kind) => [kind, kinds.lastIndexOf(kind) - kinds.indexOf(kind) + 1]));
}

/** By task, the share of its tries that solved it, if any counts. */
function solvedShares({ byTask }: PairOutcomes): (number | undefined)[] {
  return byTask
    .map((tries) => tries.filter(isScoredTry))
    .map((tries) => (tries.length > 0 ? mean(tries.map(({ solved }) => Number(solved))) : undefined));
}

/** Tries of one task are not independent, so the sample is the tasks, however many tries each has. */
export function scorePair(pair: PairOutcomes): PairScore {
  const { agent, model, byTask } = pair;
  const ended = byTask.flat().filter((each) => each !== undefined);
  const counted = ended.filter(isScoredTry);
  const shares = solvedShares(pair).filter((share) => share !== undefined);
  const rate = shares.length > 0 ? mean(shares) : undefined;
  const solved = counted.filter((each) => each.solved).length;
  const spent = totalSpending(counted);
  const { cost_usd, tokens, minutes } = spent;
  return {
    ...{ agent, model, tasks: shares.length, tries: counted.length, solved, solved_rate: rate },
    interval: rate === undefined ? undefined : wilsonInterval(rate, shares.length),
    solved_in_any_try: shares.filter((share) => share > 0).length,
    spent,
    per_solved:
      solved > 0
        ? { cost_usd: cost_usd && cost_usd / solved, tokens: tokens / solved, minutes: minutes / solved }
        : undefined,
    failures: countByKind(counted),
    not_counted: countByKind(ended.filter((each) => each.solved === undefined)),
    missing: byTask.flat().length - ended.length,
  };
}

/** Task by task, which tells two apart with far fewer tasks than their intervals would. */
export function comparePairs(first: PairOutcomes, second: PairOutcomes): PairComparison {
  const theirs = solvedShares(second);
  const differences = solvedShares(first).map((share, task) => (share ?? Number.NaN) - (theirs[task] ?? Number.NaN));
  const wins = differences.filter((difference) => difference > 0).length;
  const losses = differences.filter((difference) => difference < 0).length;
  const p_value = signTest(wins, losses);
  const name = ({ agent, model }: AgentModelPair): AgentModelPair => ({ agent, model });
  return { first: name(first), second: name(second), wins, losses, p_value, differs: p_value < SIGNIFICANCE };
}

// What the CLI and the dashboard both say of an evaluation. The dashboard cannot load zod, so this imports no schema.
import { shellQuote } from "../../util/shell-quote.js";
import type { AgentModelPair, EvaluationReport, ModelEscalationOrder, PairComparison } from "./evaluation-api.js";

export const nameOfPair = ({ agent, model }: AgentModelPair): string => `${agent} on ${model}`;

/** Such as "5 checks_failed, 1 stuck". */
export function formatFailureKindCounts(counts: Record<string, number>): string {
  const sorted = Object.entries(counts).sort((a, b) => b[1] - a[1]);
  return sorted.flatMap(([kind, count]) => (count > 0 ? `${count} ${kind}` : [])).join(", ");
}

export function describeComparisons({ pairs, comparisons }: EvaluationReport): string[] {
  return pairs.map(nameOfPair).flatMap((name) => {
    const own = comparisons.filter(({ first }) => nameOfPair(first) === name);
    const others = (test: (each: PairComparison) => boolean): string =>
      own.flatMap((each) => (test(each) ? nameOfPair(each.second) : [])).join(", ");
    const beaten = others(({ differs, wins, losses }) => differs && wins > losses);
    const beating = others(({ differs, wins, losses }) => differs && wins < losses);
    const close = others(({ differs }) => !differs);
    return [
      beaten && `${name} does better than ${beaten}.`,
      beating && `Task by task, ${name} does worse than ${beating}.`,
      close && `The sample is too small to tell ${name} from ${close}.`,
    ].filter(Boolean);
  });
}

export function formatEscalationFlags({ agent, model, escalate }: ModelEscalationOrder): string {
  const flags = ["--agent", agent, "--model", model, ...escalate.flatMap((name) => ["--escalate", name])];
  return flags.map(shellQuote).join(" ");
}

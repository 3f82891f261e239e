import { addUsage, NO_USAGE } from "../../contract/public/add-usage.js";
import { groupRunsIntoAttempts, lastRoundWhereAgentRan } from "../store/attempt-rounds.js";
import { findInvocationWithOwnLimits } from "../store/new-base-follow-ups.js";
import type { AgentJob, Invocation } from "../store/records.js";
import type { Store } from "../store/store.js";

export interface RemainingLimits {
  repairs: number;
  tokens: number;
  costUsd: number | undefined;
}

/**
 * What the task's last prompt has left, after its own repairs and every round that has worked on a new base since.
 * `granted` rounds take the place of its `repair`, and only the rounds of that batch's present pass count against them.
 */
export function findRemainingLimits(
  store: Store,
  handle: string,
  granted?: { batch: string | undefined; repair: number },
): RemainingLimits {
  const all = store.invocationsOf(handle);
  const prompt = findInvocationWithOwnLimits(all);
  const later = all.slice(all.indexOf(prompt) + 1);
  const attempt = groupRunsIntoAttempts(store.runsOf(prompt.id))[prompt.chosenAttempt ?? 0];
  const ownRepairs = (attempt && lastRoundWhereAgentRan(attempt).run.place?.repair) ?? 0;
  const countRounds = (invocations: Invocation[]): number =>
    invocations.flatMap(({ id }) => store.runsOf(id)).filter(({ job, judged }) => job.type === "agent" && judged)
      .length;
  const spent = [prompt, ...later]
    .flatMap(({ id }) => store.runsOf(id))
    .map(({ usage }) => usage)
    .reduce(addUsage, NO_USAGE);
  const passBeganAt = store.batches.find(granted?.batch ?? "")?.startedAt ?? 0;
  const { tokenBudget, maxCostUsd } = prompt.job as AgentJob;
  return {
    repairs: granted
      ? granted.repair -
        countRounds(later.filter(({ batch, createdAt }) => batch === granted.batch && createdAt >= passBeganAt))
      : (prompt.strategy?.repair ?? 0) - ownRepairs - countRounds(later),
    tokens: tokenBudget - spent.total_tokens,
    // The gateway counts in billionths.
    costUsd: maxCostUsd === undefined ? undefined : Math.round((maxCostUsd - (spent.cost_usd ?? 0)) * 1e9) / 1e9,
  };
}

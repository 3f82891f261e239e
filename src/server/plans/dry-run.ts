import type { Config } from "../../config/schema.js";
import { configWithUserModels } from "../../config/user-and-model-lookup.js";
import type { BatchRequest, BatchResult } from "../../contract/public/batch.js";
import type { DryRun, DryRunAction, DryRunTask } from "../../contract/public/dry-run.js";
import type { ApiCall } from "../access/caller.js";
import { findRemainingLimits } from "../merging/remaining-limits.js";
import { countsTowardsBatchCeilings } from "../store/batch-ceilings.js";
import { findInvocationWithOwnLimits } from "../store/new-base-follow-ups.js";
import type { AgentJob, AttemptStrategy } from "../store/records.js";
import type { Store } from "../store/store.js";
import { buildAgentJob, buildAttemptStrategy, modelsInStrategy } from "../tasks/build-jobs.js";
import { sumBatchUsage } from "./batch-summary.js";
import {
  highestCost,
  highestUsdPerToken,
  isUnpriced,
  maxBatchSpending,
  type SpendingLimits,
  type TaskSpendingAllowance,
} from "./highest-cost.js";
import type { BatchPlan, PlannedTask } from "./plan-batch.js";
import { readTaskStatus, runningOrEffectiveInvocation } from "./task-status.js";

/** What a real call would do with a task. `mayPass` is false once it can no longer pass. */
interface Forecast {
  step: number;
  action: DryRunAction;
  mayPass: boolean;
}

interface Budget extends SpendingLimits {
  models: string[];
}

const NOTHING: SpendingLimits = { tokens: 0 };

const doesWork = ({ action }: Forecast): boolean => action !== "keep" && action !== "blocked";

function forecastTask(store: Store, task: PlannedTask, needs: Forecast[], retryFailed: boolean): Forecast {
  const step = 1 + Math.max(0, ...needs.map((need) => need.step));
  const needsMayPass = needs.every(({ mayPass }) => mayPass);
  const ifNeedsPass = (action: DryRunAction): Forecast =>
    needsMayPass ? { step, action, mayPass: true } : { step, action: "blocked", mayPass: false };
  if (task.request) return ifNeedsPass(task.request.idempotency_key === task.key ? "start" : "retry");
  const status = readTaskStatus(store, task.handle);
  if (status === "running") return { step, action: "wait", mayPass: true };
  // It becomes stale when a task that it was built on runs again.
  const isOutdated = status === "passed" ? needs.some(doesWork) : status === "stale" && retryFailed;
  if (status === "outdated" || isOutdated) return ifNeedsPass("update");
  return { step, action: "keep", mayPass: status === "passed" };
}

function forecastTasks(store: Store, plan: BatchPlan, retryFailed: boolean): Forecast[] {
  const forecasts: Forecast[] = [];
  for (const index of plan.order) {
    const needs = (plan.needs[index] ?? []).map((at) => forecasts[at] as Forecast);
    forecasts[index] = forecastTask(store, plan.tasks[index] as PlannedTask, needs, retryFailed);
  }
  return forecasts;
}

/** The positions of the tasks whose work is merged for another task, which sends a conflict back to them. */
function findMergedTasks(plan: BatchPlan, forecasts: Forecast[]): Set<number> {
  const merged = new Set<number>();
  for (const index of plan.order.toReversed()) {
    if (!merged.has(index) && !doesWork(forecasts[index] as Forecast)) continue;
    for (const need of plan.needs[index] ?? []) merged.add(need);
  }
  return merged;
}

function findBudget(store: Store, call: ApiCall, task: PlannedTask, forecast: Forecast, isMerged: boolean): Budget {
  if (task.request) {
    const strategy = buildAttemptStrategy(configWithUserModels(call.config, call.user), task.request);
    const { tokenBudget: tokens, maxCostUsd: usd } = buildAgentJob(call.config, task.request, strategy);
    return { models: modelsInStrategy(strategy), ...(forecast.mayPass ? { tokens, usd } : NOTHING) };
  }
  const { job, strategy } = findInvocationWithOwnLimits(store.invocationsOf(task.handle));
  const models = modelsInStrategy(strategy as AttemptStrategy);
  // A stale task is brought up to date with its limits afresh.
  if (forecast.action === "update")
    return { models, tokens: (job as AgentJob).tokenBudget, usd: (job as AgentJob).maxCostUsd };
  if (!forecast.mayPass) return { models, ...NOTHING };
  const { repairs, tokens, costUsd } = findRemainingLimits(store, task.handle);
  const mayRun = forecast.action === "wait" || (isMerged && repairs > 0);
  return { models, ...(mayRun ? { tokens: Math.max(0, tokens), usd: costUsd && Math.max(0, costUsd) } : NOTHING) };
}

function toAllowance({ models: known }: Config, { models, tokens, usd }: Budget): TaskSpendingAllowance {
  return { tokens, usd, usdPerToken: highestUsdPerToken(models.flatMap((name) => known[name] ?? [])) };
}

/** A call that leaves a ceiling out keeps it, and what earlier calls spent counts against it. */
function findCeilingsLeft(store: Store, id: string, request: BatchRequest): Partial<SpendingLimits> {
  const { total_tokens, cost_usd = 0 } = sumBatchUsage(store, id);
  const before = store.batches.find(id);
  const { batch_token_budget: tokens = before?.tokenBudget, batch_max_cost_usd: usd = before?.maxCostUsd } = request;
  return { tokens: tokens && Math.max(0, tokens - total_tokens), usd: usd && Math.max(0, usd - cost_usd) };
}

function forecastBatch(store: Store, call: ApiCall, plan: BatchPlan, request: BatchRequest): DryRun {
  const { config } = call;
  const forecasts = forecastTasks(store, plan, request.retry_failed ?? false);
  const merged = findMergedTasks(plan, forecasts);
  const integrates = request.integrate ?? store.batches.find(plan.id)?.integrate ?? false;
  const actions: DryRun["actions"] = {};
  const unpricedModels = new Set<string>();
  const [underCeilings, others]: [TaskSpendingAllowance[], TaskSpendingAllowance[]] = [[], []];
  const order = plan.tasks.map((task, index): DryRunTask => {
    const { label, handle } = task;
    const forecast = forecasts[index] as Forecast;
    const { step, action } = forecast;
    const budget = findBudget(store, call, task, forecast, integrates || merged.has(index));
    const allowance = toAllowance(config, budget);
    const isOthers =
      handle !== undefined &&
      action === "wait" &&
      !countsTowardsBatchCeilings(runningOrEffectiveInvocation(store, handle));
    (isOthers ? others : underCeilings).push(allowance);
    const unpriced = budget.tokens > 0 ? budget.models.filter((name) => isUnpriced(config.models[name])) : [];
    for (const name of unpriced) unpricedModels.add(name);
    actions[action] = (actions[action] ?? 0) + 1;
    const most = { max_tokens: allowance.tokens, max_cost_usd: highestCost(allowance) };
    return {
      index,
      label,
      step,
      action,
      handle,
      models: budget.models,
      ...most,
      unpriced: unpriced.length > 0 || undefined,
    };
  });
  const own = maxBatchSpending(underCeilings, findCeilingsLeft(store, plan.id, request));
  const outside = maxBatchSpending(others);
  return {
    steps: Math.max(...forecasts.map(({ step }) => step)),
    actions,
    max_tokens: own.max_tokens + outside.max_tokens,
    max_cost_usd: own.max_cost_usd + outside.max_cost_usd,
    limited_by: own.limited_by,
    unpriced_models: [...unpricedModels],
    order: order.sort((a, b) => a.step - b.step),
  };
}

/** Says what a real call would do with a plan, and the most that this could cost. It only reads. */
export function dryRunBatch(store: Store, call: ApiCall, plan: BatchPlan, request: BatchRequest): BatchResult {
  return {
    condition_met: true,
    totals: { tasks: plan.tasks.length, started_now: 0, running: 0, completed: 0, failed: 0, cancelled: 0, tokens: 0 },
    dry_run: forecastBatch(store, call, plan, request),
    tasks: [],
    conflicts: [],
    warnings: [],
    truncated: false,
  };
}

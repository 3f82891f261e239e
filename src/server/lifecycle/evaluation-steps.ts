// What the lifecycle does for a task that is one try of an evaluation.
import { isLocalModel, lacksPrice } from "../../config/models.js";
import type { Config } from "../../config/schema.js";
import type { Failure, FailureKind } from "../../contract/errors.js";
import { phaseDurationMs } from "../results/timings.js";
import { findModelConfig } from "../scheduler/pools-from-config.js";
import {
  type Attempt,
  findFinalCheck,
  groupRunsIntoAttempts,
  lastRound,
  runsInAttempt,
} from "../store/attempt-rounds.js";
import type { TryOutcome } from "../store/evaluation-records.js";
import type { AgentJob, Invocation } from "../store/records.js";
import type { Store } from "../store/store.js";
import { ESCALATABLE_FAILURE_KINDS } from "./rounds/next-action.js";
import type { TaskContext } from "./task-context-helpers.js";

/** The failures that the agent or the model brought about. The others are the host's, the provider's or the user's. */
const OWN_FAILURES: ReadonlySet<FailureKind> = new Set([
  "checks_failed",
  "timeout",
  "stalled",
  "max_turns",
  "stuck",
  "budget_exhausted",
  "out_of_memory",
  "context_overflow",
  "incomplete_reply",
  "agent_error",
  "envelope_error",
  "stream_limit",
]);

export function needsModelServer(config: Config, name: string): boolean {
  const model = findModelConfig(config, name);
  return model !== undefined && isLocalModel(model);
}

/** Tries become ready as their set-ups end, so the scheduler alone would swap models for each task. */
export async function waitForEarlierModels(task: TaskContext): Promise<void> {
  const { store, events, config, id } = task;
  const { job, batch = "" } = store.invocations.get(id);
  const { model } = job as AgentJob;
  if (!needsModelServer(config, model) || store.runsOf(id).some(({ phase }) => phase !== "queued")) return;
  const others = Object.keys(config.models).filter((name) => name !== model && needsModelServer(config, name));
  while (!task.interrupt.aborted) {
    const earlier = store.findEarlierRunning(batch, id, others);
    if (!earlier) break;
    events.setWaitReason(id, `Waiting for the evaluation's tries on ${(earlier.job as AgentJob).model} to end.`);
    await events.nextEnd(earlier.handle, task.interrupt).catch(() => task.shutdown.throwIfAborted());
  }
  events.setWaitReason(id, undefined);
}

/** How an attempt's last round speaks for its agent and model. `failure` is the task's, if that is known. */
export function scoreLastRound(attempt: Attempt, failure?: Failure): Pick<TryOutcome, "solved" | "kind"> {
  const { run } = lastRound(attempt);
  const check = findFinalCheck(attempt);
  const cause = failure ?? run.failure ?? check?.failure;
  if (run.dropped || !(cause || check)) return { kind: "cancelled" };
  if (!cause) return { solved: true };
  const isOwn = run.judged && OWN_FAILURES.has(cause.kind) && !cause.reason && !check?.end?.service_failure;
  return { kind: cause.kind, solved: isOwn ? false : undefined };
}

function judgeTry({ state, failure, strategy }: Invocation, attempt: Attempt): Pick<TryOutcome, "solved" | "kind"> {
  if (state === "cancelled") return { kind: "cancelled" };
  // A pass is left out too, or the failures alone would be tried again.
  const lacksDependencies = runsInAttempt(attempt).some(({ environment }) => environment?.failure);
  if (lacksDependencies && !strategy?.hiddenTests?.allowIncompleteSetup) return { kind: "setup_failed" };
  return scoreLastRound(attempt, failure);
}

/** Call it in the transaction that ends the invocation. */
export function recordTryOutcome({ store, config }: { store: Store; config: Config }, invocation: Invocation): void {
  const { id, tryKey, user, handle, repository, basePassed, failure, completedAt = 0 } = invocation;
  if (tryKey === undefined || store.tryOutcomes.find(tryKey)?.solved !== undefined) return;
  const [attempt] = groupRunsIntoAttempts(store.runsOf(id)) as [Attempt];
  const { run, check } = lastRound(attempt);
  const { agent, model } = run.job;
  const ms = phaseDurationMs(run, "work", completedAt) + (check ? phaseDurationMs(check, "work", completedAt) : 0);
  const entry = findModelConfig(config, model);
  const isFree = run.usage.requests === 0 || (entry !== undefined && !lacksPrice(entry));
  const cost_usd = run.usage.cost_usd ?? (isFree ? 0 : undefined);
  store.tryOutcomes.put(tryKey, {
    ...{ user, commonDir: repository.common_dir, handle, agent, model, basePassed },
    ...judgeTry(invocation, attempt),
    escalates: failure !== undefined && ESCALATABLE_FAILURE_KINDS.has(failure.kind),
    spent: { cost_usd, tokens: run.usage.total_tokens, minutes: ms / 60_000 },
  });
}

import type { Limits } from "../../config/schema.js";
import type { Failure } from "../../contract/errors.js";
import type { GatewayProblem, Outage } from "../../contract/internal/gateway-api.js";
import { formatDuration } from "../../util/units.js";
import type { AgentJob, AttemptStrategy, Run } from "../store/records.js";

type DetailedFailure = Failure & { detail?: string | undefined };

/** A shorter wait, that is also less than this share of the timeout, does not explain a missed deadline. */
const NOTABLE_WAIT = { ms: 60_000, share: 0.1 };

function formatWait(ms: number): string {
  const unitMs = ms < 120_000 ? 1000 : 60_000;
  return formatDuration(Math.round(ms / unitMs) * unitMs);
}

export function outageWaitReason(model: string, { since, symptom }: Outage): string {
  const time = new Date(since).toISOString().slice(11, 19);
  return `Waiting since ${time} UTC for model ${model}, whose server ${symptom}.`;
}

export function canEscalate({ place }: Run, strategy: AttemptStrategy | undefined): boolean {
  return (place?.escalation ?? 0) < (strategy?.escalate.length ?? 0);
}

/** When a working run leaves an outage for its next model, which gets at least half of the time that was left. */
export function outageEscalationTime(
  waitingSince: number,
  deadline: number,
  limits: Pick<Limits, "escalate_after">,
): number {
  return waitingSince + Math.min(limits.escalate_after, (deadline - waitingSince) / 2);
}

/** When a queued run stops waiting for an outage. Its deadline does not run yet, so another limit must end it. */
export function queueGiveUpTime(
  { since }: Outage,
  heldAt: number,
  escalates: boolean,
  limits: Pick<Limits, "escalate_after" | "max_timeout">,
): number {
  return escalates ? since + limits.escalate_after : Math.max(since, heldAt) + limits.max_timeout;
}

/** For a run that we stopped, or never started, because of an outage. */
export function outageFailure(model: string, outage: Outage, now: number, started: boolean): DetailedFailure {
  const advice = started ? "continue the task" : "start the task again";
  const message = `The server of model ${model} ${outage.symptom}, and has kept requests waiting for ${formatWait(now - outage.since)}; ${advice} once it answers, or use another model.`;
  return { kind: "server", reason: "outage", message, detail: outage.detail };
}

/** Why an agent missed its deadline, if outages are the cause or a part of it. */
export function deadlineInOutageFailure(
  { model, timeoutMs }: AgentJob,
  problem: GatewayProblem | undefined,
  waitedMs = 0,
): DetailedFailure | undefined {
  const waited = formatWait(Math.min(waitedMs, timeoutMs));
  const tookItsShare = waitedMs >= timeoutMs * NOTABLE_WAIT.share;
  if (problem?.reason === "outage" && (tookItsShare || waitedMs >= NOTABLE_WAIT.ms)) {
    const message = `The deadline passed during an outage of model ${model}, after ${waited} of waiting for its server; continue the task once that answers again, or use another model.`;
    return { ...problem, message };
  }
  if (!tookItsShare) return undefined;
  const message = `The agent did not finish within ${formatDuration(timeoutMs)}, of which it waited ${waited} for outages or rate limits of model ${model}; continue the task, which restarts the clock.`;
  return { kind: "timeout", reason: "outage", message };
}

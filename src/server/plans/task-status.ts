import { findEffectiveInvocation, isUnacceptedMerge } from "../store/new-base-follow-ups.js";
import type { Invocation } from "../store/records.js";
import type { Store } from "../store/store.js";
import type { TaskEvents } from "../task-events.js";

/** `outdated` is a stale task that is still to be brought up to date, and `stale` one for which that was tried. */
export type TaskStatus = "running" | "outdated" | "passed" | "failed" | "cancelled" | "stale" | "forgotten";

export const isPending = (status: TaskStatus): boolean => status === "running" || status === "outdated";

/** A task that failed only to deliver stays `failed` once its work is delivered, but has nothing left to do. */
export function isUnsuccessful({ state, deliveredLate, causeRun, cancelRequestedAt }: Invocation): boolean {
  return (state === "failed" || state === "cancelled") && !(deliveredLate && !causeRun && !cancelRequestedAt);
}

/** The invocation that is running, or else the one that says how the task's branch stands. */
export function runningOrEffectiveInvocation(store: Store, handle: string): Invocation {
  const latest = store.invocations.get(store.conversations.get(handle).latestInvocation);
  const stands = latest.state === "running" || !isUnacceptedMerge(latest);
  return stands ? latest : findEffectiveInvocation(store.invocationsOf(handle));
}

export function readTaskStatus(store: Store, handle: string): TaskStatus {
  if (!store.conversations.find(handle)) return "forgotten";
  const invocation = runningOrEffectiveInvocation(store, handle);
  if (invocation.state === "running") return "running";
  if (isUnsuccessful(invocation)) return invocation.state === "cancelled" ? "cancelled" : "failed";
  const stale = store.taskNeeds.find(handle)?.stale;
  if (!stale) return "passed";
  return stale.problem === undefined ? "outdated" : "stale";
}

export type NeedsDecision<Need> = { type: "start" } | { type: "wait"; pending: Need[] } | { type: "fail"; cause: Need };

/** One need that cannot pass any more is enough to fail, whatever the others are doing. */
export function decideStartFromNeeds<Need extends { status: TaskStatus }>(needs: Need[]): NeedsDecision<Need> {
  const cause = needs.find(({ status }) => status !== "passed" && !isPending(status));
  if (cause) return { type: "fail", cause };
  const pending = needs.filter(({ status }) => isPending(status));
  return pending.length > 0 ? { type: "wait", pending } : { type: "start" };
}

/** How messages name a task. A label is its user's own text. */
export function formatTaskName(store: Store, handle: string): string {
  const label = store.invocationsOf(handle)[0]?.label;
  return label === undefined ? handle : `${JSON.stringify(label)} (${handle})`;
}

/** Resolves once no invocation of the task is running. */
export async function waitUntilEnded(
  { store, events }: { store: Store; events: TaskEvents },
  handle: string,
  signal: AbortSignal,
): Promise<void> {
  while (readTaskStatus(store, handle) === "running") await events.nextEnd(handle, signal);
}

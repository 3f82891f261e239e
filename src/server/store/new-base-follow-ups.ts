import type { Invocation } from "./records.js";

/** A follow-up on a new base counts only once it has passed. Until then, the task's branch stays as it was. */
export function isUnacceptedMerge({ newBase }: Invocation): boolean {
  return newBase !== undefined && !newBase.accepted;
}

/** The latest of a task's invocations that says how its branch stands: any but a follow-up on a new base that did not pass. */
export function findEffectiveInvocation(invocations: Invocation[]): Invocation {
  return invocations.findLast((invocation) => !isUnacceptedMerge(invocation)) as Invocation;
}

/** The new base that these invocations of a task last moved its branch to, if they ever did. */
export function findLatestAcceptedBase(invocations: Invocation[]): string | undefined {
  return invocations.findLast(({ newBase }) => newBase?.accepted)?.newBase?.commit;
}

/** A task's invocations that make up its branch as the last one sees it: those since the branch last got a new base. */
export function listInvocationsSinceNewBase(invocations: Invocation[]): Invocation[] {
  const start = invocations.findLastIndex(({ newBase }) => newBase?.accepted);
  return invocations.slice(Math.max(0, start)).filter((invocation) => !isUnacceptedMerge(invocation));
}

/** The base whose check is the invocation's `basePassed`. A merge that may hold conflict markers is not worth checking. */
export function baseCommitToCheck({ base, newBase }: Invocation): string {
  return newBase?.commit ?? base;
}

/** Whether it is paid for from what an earlier prompt left of its `repair` and its budget. */
export function usesEarlierLimits({ newBase }: Invocation): boolean {
  return newBase !== undefined && newBase.reason !== "stale";
}

/** The latest of a task's invocations that had limits of its own. A follow-up inherits these. */
export function findInvocationWithOwnLimits(invocations: Invocation[]): Invocation {
  return invocations.findLast((invocation) => !usesEarlierLimits(invocation)) as Invocation;
}

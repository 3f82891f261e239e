import { AgentboxError } from "../../contract/errors.js";
import { findLatestAcceptedBase } from "../store/new-base-follow-ups.js";
import type { Conversation } from "../store/records.js";
import type { Store } from "../store/store.js";
import { parseHandleFromBranch } from "./task-handles.js";

/** The user's own task that a `base_ref` names, by its handle or by its branch. */
export function findBaseTask(store: Store, user: string, ref: string | undefined): Conversation | undefined {
  if (ref === undefined) return undefined;
  const task = store.conversations.find(parseHandleFromBranch(ref.replace(/^.*\/(?=agent[/-])/, "")) ?? ref);
  return task?.user === user ? task : undefined;
}

/** The branch that a handle stands for as `base_ref`. */
export function requireBaseTaskBranch(
  store: Store,
  { handle, branch, tip, closedAt, latestInvocation }: Conversation,
): string {
  if (tip !== undefined && !closedAt) return branch;
  const isRunning = store.invocations.get(latestInvocation).state === "running";
  const cause = closedAt ? "was cleaned up" : isRunning ? "is still running" : "delivered no change";
  const advice = isRunning ? "wait for it first" : "name another task, a branch or a commit";
  throw new AgentboxError("wrong_state", `base_ref names ${handle}, which ${cause} and has no branch; ${advice}.`);
}

/** The commit that a task's whole branch is compared with. */
export function findWholeBranchBase(store: Store, { handle, base }: Conversation): string {
  return findLatestAcceptedBase(store.invocationsOf(handle)) ?? base;
}

import { toAgentboxError } from "../../contract/errors.js";
import type { ApiCall } from "../access/caller.js";
import { deliveredContribution } from "../merging/contributions.js";
import type { StaleMark, TaskNeeds } from "../store/records.js";
import type { Store } from "../store/store.js";
import { followUpOnNewBase } from "../tasks/follow-up-on-new-base.js";
import { isTemporaryError } from "./batch-context.js";
import { listNeedsInMergeOrder, type MergeDeps, mergeNeeds } from "./merge-needs.js";
import { formatReportsOfNeeds } from "./needs-reports.js";
import {
  decideStartFromNeeds,
  formatTaskName,
  readTaskStatus,
  type TaskStatus,
  waitUntilEnded,
} from "./task-status.js";

export interface NeedWithStatus {
  handle: string;
  status: TaskStatus;
}

const ENDINGS: Partial<Record<TaskStatus, string>> = {
  cancelled: "was cancelled",
  stale: "is stale and could not be brought up to date",
  forgotten: "has been removed by gc",
};

/** A clause that says which need did not pass, and how. */
export function describeUnmetNeed(store: Store, { handle, status }: NeedWithStatus): string {
  const kind = store.invocationsOf(handle).findLast(({ newBase }) => !newBase)?.failure?.kind;
  return `it needs ${formatTaskName(store, handle)}, which ${ENDINGS[status] ?? `ended as ${kind ?? status}`}`;
}

export function readNeeds(store: Store, handle: string): NeedWithStatus[] {
  const { handles, mergedWith = [] } = store.taskNeeds.get(handle);
  return [...new Set([...handles, ...mergedWith])].map((need) => ({
    handle: need,
    status: readTaskStatus(store, need),
  }));
}

type Outcome = Pick<TaskNeeds, "root" | "base"> | { problem: string } | undefined;

/** Undefined if a need is running again, so that it is too early. */
async function moveToNewBase(deps: MergeDeps, call: ApiCall, handle: string, mark: StaleMark): Promise<Outcome> {
  const { store } = deps;
  if (store.batches.find(call.batch ?? "")?.cancelRequestedAt) return { problem: "its batch was cancelled." };
  const decision = decideStartFromNeeds(readNeeds(store, handle));
  if (decision.type === "wait") return undefined;
  if (decision.type === "fail") return { problem: `${describeUnmetNeed(store, decision.cause)}.` };
  const merged = await mergeNeeds(deps, call, handle);
  if ("problem" in merged) return merged;
  const { root, commit: onto } = merged;
  const { handles, base } = store.taskNeeds.get(handle);
  if ((deliveredContribution(deps, handle)?.base ?? base) === onto) return { root, base: onto };
  const reason = { type: "stale", notes: formatReportsOfNeeds(deps, handles) } as const;
  const key = `stale:${handle}:${mark.cause}:${mark.retries ?? 0}`;
  const start = await followUpOnNewBase(deps, call, { handle, onto, reason, key });
  if ("refused" in start) return readTaskStatus(store, handle) === "running" ? undefined : { problem: start.message };
  await waitUntilEnded(deps, handle, call.signal);
  const { id, state, failure, newBase } = store.invocations.get(start.invocation.id);
  if (state === "completed") return { root, base: newBase?.commit };
  return { problem: `the follow-up ${id} ended as ${failure?.kind ?? state}.` };
}

/**
 * Moves a stale task's work onto the present work of its needs, once `settle` has brought those up to date. If that
 * cannot be done, the task stays stale with the reason, and keeps its branch.
 */
export async function updateStaleTask(
  deps: MergeDeps,
  call: ApiCall,
  handle: string,
  settle: (need: string) => Promise<void>,
): Promise<void> {
  const { store } = deps;
  await Promise.all(listNeedsInMergeOrder(store, handle).map(settle));
  const mark = store.taskNeeds.find(handle)?.stale;
  if (!mark || readTaskStatus(store, handle) !== "outdated") return;
  const outcome = await moveToNewBase(deps, call, handle, mark).catch((error) => {
    if (call.signal.aborted || isTemporaryError(error)) throw error;
    return { problem: toAgentboxError(error).message };
  });
  // A need that changed again meanwhile has left a new mark.
  if (!outcome || store.taskNeeds.get(handle).stale?.cause !== mark.cause) return;
  const change =
    "problem" in outcome ? { stale: { ...mark, problem: outcome.problem } } : { ...outcome, stale: undefined };
  store.taskNeeds.update(handle, change);
}

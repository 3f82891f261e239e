import { findExtraWork } from "../lifecycle/deliver-work.js";
import type { LauncherClient } from "../rpc-clients.js";
import { runHeadCommit } from "../store/attempt-rounds.js";
import { isUnacceptedMerge } from "../store/new-base-follow-ups.js";
import type { Conversation, Invocation } from "../store/records.js";
import type { Store } from "../store/store.js";

/** The invocation, if any, whose work never reached a branch, so that its only copy is among the scratch files. */
export function findUndeliveredWork(store: Store, handle: string): Invocation | undefined {
  const all = store.invocationsOf(handle);
  return all.find((invocation) => {
    const { state, keptRun, delivered, base, awaitsDelivery } = invocation;
    if (awaitsDelivery && findExtraWork(store, invocation).length > 0) return true;
    if (state !== "failed" || !keptRun || isUnacceptedMerge(invocation)) return false;
    const run = store.runs.get(keptRun);
    // Uncommitted files are undelivered even if earlier rounds were delivered.
    if (!run.collected) return true;
    if (delivered) return false;
    // A last round that changed nothing still holds the commits of earlier rounds.
    const head = runHeadCommit(run);
    return head !== base && !all.some((later) => later.delivered && later.base === head);
  });
}

/**
 * Why a conversation's files must not be removed, if they hold work that exists nowhere else. Someone who `named` the
 * task has seen in its result which files were left out, so those do not count.
 */
export async function findReasonToKeepFiles(
  store: Store,
  launcher: LauncherClient,
  { handle, user, closedAt }: Conversation,
  signal: AbortSignal,
  { named = false } = {},
): Promise<string | undefined> {
  if (closedAt) return undefined;
  const undelivered = findUndeliveredWork(store, handle);
  if (undelivered) return `Its work never reached a branch, and is in ${undelivered.workspace ?? "data_dir"}.`;
  for (const { keptRun: run, workspace = "data_dir", completedAt = 0 } of store.invocationsOf(handle)) {
    if (!run) continue;
    const { present, edited } = await launcher("inspect_kept", { user, handle, run, since: completedAt }, signal);
    if (edited) return `Its workspace ${workspace} was edited after the task.`;
    if (!named && present && store.runs.get(run).collected?.left_out.length) {
      return `Files that were left out of its commit are in ${workspace}.`;
    }
  }
  return undefined;
}

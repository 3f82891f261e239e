import type { Failure } from "../../contract/errors.js";
import type { LeftBehindAgentCommit } from "../../contract/internal/launcher-api.js";
import type { Warning } from "../../contract/public/results.js";
import {
  type Attempt,
  groupRunsIntoAttempts,
  lastCollectedRun,
  lastRoundWhereAgentRan,
  runHeadCommit,
} from "../store/attempt-rounds.js";
import { isUnacceptedMerge } from "../store/new-base-follow-ups.js";
import { recordTasksMergedIntoBase } from "../store/record-merged-tasks.js";
import type { Invocation } from "../store/records.js";
import { markStale } from "../store/stale-tasks.js";
import type { Store } from "../store/store.js";
import { addWarnings, type TaskStoreAccess } from "./task-context-helpers.js";
import type { RepositoryDeps, RepositoryPlace } from "./task-repository.js";

type DeliveryDeps = TaskStoreAccess & RepositoryDeps;

const SOURCE_WORDS: Record<LeftBehindAgentCommit["source"], string> = {
  branch: "on another branch",
  stash: "in a stash",
  tag: "under a tag",
  detached_head: "on a detached HEAD",
};

function loadAttempts(store: Store, { id, chosenAttempt = 0 }: Invocation): { all: Attempt[]; chosen: Attempt } {
  const all = groupRunsIntoAttempts(store.runsOf(id));
  return { all, chosen: all[chosenAttempt] as Attempt };
}

/** The commit that belongs on an invocation's branch, if there is one. */
export function findCommitToDeliver(store: Store, invocation: Invocation): string | undefined {
  if (isUnacceptedMerge(invocation) || invocation.tryKey) return undefined;
  const { run } = lastRoundWhereAgentRan(loadAttempts(store, invocation).chosen);
  if (run.job.readOnly) return undefined;
  const head = runHeadCommit(run);
  return head !== invocation.base || (invocation.inheritsWork && run.collected) ? head : undefined;
}

/** The extra work that has no branch yet. If the chosen attempt left nothing at all, another's is taken. */
export function findExtraWork(store: Store, invocation: Invocation): LeftBehindAgentCommit[] {
  if (isUnacceptedMerge(invocation) || invocation.tryKey) return [];
  const { all, chosen } = loadAttempts(store, invocation);
  const attempts = runHeadCommit(lastRoundWhereAgentRan(chosen).run) === invocation.base ? [chosen, ...all] : [chosen];
  const work = attempts.map((attempt) => lastCollectedRun(attempt).collected?.extra_work).find(Boolean) ?? [];
  return work.filter(({ commit }) => !invocation.extraBranches?.some((delivered) => delivered.commit === commit));
}

function extraWorkWarning(branch: string, { source }: LeftBehindAgentCommit): Warning {
  const message = `The agent left work ${SOURCE_WORDS[source]} and not in its files. It is on ${branch}, with no checks or review flags.`;
  return { code: "extra_work", message };
}

/** Puts one commit on the task's branch, and records that. */
export async function deliverCommit(
  deps: DeliveryDeps,
  { repository, folderId: folder_id }: RepositoryPlace,
  commit: string,
): Promise<void> {
  const { store, id } = deps;
  const { user, handle, found, newBase, state } = store.invocations.get(id);
  const { branch, latestInvocation, tip } = store.conversations.get(handle);
  const request = { user, handle, repository, folder_id, commit, branch, expected: found?.commit };
  const outcome = await deps.launcher("deliver", request, deps.shutdown);
  store.transaction(() => {
    addWarnings(deps, outcome.warnings);
    store.invocations.update(id, {
      delivered: { branch: outcome.branch, commit },
      mergesCleanly: outcome.merges_cleanly,
    });
    // One that was redirected is no longer the latest, but the next starts from its work.
    if (id !== latestInvocation && state !== "running") return;
    store.conversations.update(handle, { branch: outcome.branch, tip: commit });
    if (commit === tip) return;
    // The same work on a new base is no change to those that were built on it.
    if (newBase) recordTasksMergedIntoBase(store, handle, newBase);
    else markStale(store, store.dependentsOf(handle), id);
  });
}

/** Delivers what an invocation has not delivered yet: its commit, and a branch for each piece of extra work. */
export async function deliverWork(deps: DeliveryDeps, place: RepositoryPlace): Promise<void> {
  const { store, id } = deps;
  const invocation = store.invocations.get(id);
  const commit = invocation.delivered ? undefined : findCommitToDeliver(store, invocation);
  if (commit) await deliverCommit(deps, place, commit);
  const { user, handle } = invocation;
  for (const work of findExtraWork(store, invocation)) {
    // The launcher numbers the name if it is taken.
    const branch = `agent/${handle}-extra`;
    const request = {
      user,
      handle,
      repository: place.repository,
      folder_id: place.folderId,
      commit: work.commit,
      branch,
    };
    const outcome = await deps.launcher("deliver", request, deps.shutdown);
    store.transaction(() => {
      const { extraBranches = [] } = store.invocations.get(id);
      store.invocations.update(id, { extraBranches: [...extraBranches, { branch: outcome.branch, ...work }] });
      addWarnings(deps, [extraWorkWarning(outcome.branch, work)]);
    });
  }
}

/** Adds the way to deliver the work later. The advice for a repository that is lost, to start again, would waste it. */
export function describeFailedDelivery(handle: string, { kind, message }: Failure, isLost: boolean): Failure {
  const advice = isLost
    ? `; the work is kept, so put the repository back within repos_root and run \`agentbox deliver ${handle}\` (deliver_task), or add \`--repo PATH\` for its new place or a clone. \`agentbox cleanup ${handle} --force\` discards the work.`
    : `. The work is kept, and \`agentbox deliver ${handle}\` (deliver_task) tries again.`;
  return { kind, message: message.replace(isLost ? /(; [^;]*|\.)$/ : /\.?$/, "") + advice };
}

import { AgentboxError, hasCode } from "../../contract/errors.js";
import type { ResolvedRepository } from "../../contract/internal/launcher-api.js";
import { repositoryName } from "../../contract/internal/mirror-api.js";
import type { CleanupResult } from "../../contract/public/results.js";
import { recordMergeStatus } from "../branches/merge-status.js";
import { findMergedIntegrationCommit, findStatusAfterCleanup } from "../branches/merge-status-at-cleanup.js";
import { adviseOnLostRepository } from "../lifecycle/task-repository.js";
import type { DelegationLogWriter } from "../log/delegation-log-writer.js";
import { findReasonToKeepFiles, findUndeliveredWork } from "../maintenance/unsaved-work.js";
import type { LauncherClient } from "../rpc-clients.js";
import type { Conversation } from "../store/records.js";
import type { Store } from "../store/store.js";
import { parseHandleFromBranch } from "./task-handles.js";

interface RemovalDeps {
  store: Store;
  launcher: LauncherClient;
  delegationLog: DelegationLogWriter;
}

/** A branch, its repository, and its task if that still has records. */
export interface CleanupTarget {
  user: string;
  branch: string;
  repository: ResolvedRepository;
  conversation?: Conversation | undefined;
  /** Where a client has moved the branch to in its own checkout. */
  localTip?: string | undefined;
  /** Why the repository cannot be reached, so that only the task's files can be removed. */
  problem?: string;
}

/** Refuses to remove files that may be the only copy of some work. */
async function assertSaved(
  { store, launcher }: RemovalDeps,
  conversation: Conversation,
  problem: string | undefined,
  signal: AbortSignal,
): Promise<void> {
  const { handle, tip } = conversation;
  const refusal = (sentence: string): AgentboxError => new AgentboxError("wrong_state", sentence);
  const undelivered = findUndeliveredWork(store, handle);
  if (undelivered) {
    const place = undelivered.workspace ?? "data_dir";
    const how = undelivered.awaitsDelivery ? `run \`agentbox deliver ${undelivered.id}\`` : "save it";
    throw refusal(
      `Work of ${handle} never reached its branch and is kept in ${place}; ${how}, or clean up with force.`,
    );
  }
  const reason = await findReasonToKeepFiles(store, launcher, conversation, signal, { named: true });
  if (reason) throw refusal(`${handle} was not cleaned up. ${reason} Save what you need, then clean up with force.`);
  if (problem && (tip || listExtraBranches(store, handle).length > 0)) {
    throw refusal(
      `${problem}, so the work of ${handle} may not be merged; clean up with force, or ${adviseOnLostRepository(handle)}.`,
    );
  }
}

export function listExtraBranches(store: Store, handle: string): string[] {
  return [
    ...new Set(
      store.invocationsOf(handle).flatMap(({ extraBranches = [] }) => extraBranches.map(({ branch }) => branch)),
    ),
  ];
}

/** One that is not merged or is checked out stays, and needs none of the task's files. */
async function deleteExtraBranches(
  deps: RemovalDeps,
  { user, repository }: CleanupTarget,
  handle: string,
  force: boolean,
): Promise<Pick<CleanupResult, "extra_branches_deleted" | "warnings">> {
  const result: Pick<CleanupResult, "extra_branches_deleted" | "warnings"> = {};
  for (const branch of listExtraBranches(deps.store, handle)) {
    try {
      const { commit } = await deps.launcher("delete_branch", { user, repository, branch, force });
      if (commit) result.extra_branches_deleted = [...(result.extra_branches_deleted ?? []), { branch, commit }];
    } catch (error) {
      if (!hasCode(error, "wrong_state")) throw error;
      result.warnings = [...(result.warnings ?? []), { code: "extra_branch_kept", message: error.message }];
    }
  }
  return result;
}

/** gc has removed the record that says whether the task's status is logged, so the cleanup's own line states it. */
function describeForgottenTask(store: Store, branch: string): object | undefined {
  const handle = parseHandleFromBranch(branch);
  if (handle === undefined || branch.includes("-extra") || store.conversations.find(handle)) return undefined;
  return { handle, merge_status: "merged" };
}

export async function removeBranchAndFiles(
  deps: RemovalDeps,
  target: CleanupTarget,
  { force, named, signal }: { force: boolean; named: boolean; signal: AbortSignal },
): Promise<CleanupResult> {
  const { store } = deps;
  const { user, repository, branch, conversation, problem } = target;
  // A conversation that has moved on to another branch still needs its files.
  const own = conversation?.branch === branch ? conversation : undefined;
  const closing = own?.closedAt ? undefined : own;
  if (problem && !own) throw new AgentboxError("repository_refused", `${problem}; give repo_path (--repo).`);
  if (closing && named && !force) await assertSaved(deps, closing, problem, signal);
  // The task's records are about its own repository, and not about another place that was named for a lost one.
  const judged = !problem && own?.repository.common_dir === repository.common_dir ? own.handle : undefined;
  const holder = judged && named && !force ? await findMergedIntegrationCommit(deps, judged, signal) : undefined;
  const request = { user, repository, branch, force, local_tip: holder?.commit ?? target.localTip };
  const { commit } = problem ? {} : await deps.launcher("delete_branch", request);
  if (!commit && !conversation) {
    throw new AgentboxError(
      "not_found",
      `${repositoryName(repository)} has no branch or task ${branch}; check the name.`,
    );
  }
  const others = problem
    ? { warnings: [{ code: "repository_unreachable", message: `${problem}, so no branch was deleted.` }] }
    : own && named && (await deleteExtraBranches(deps, target, own.handle, force));
  if (closing) await deps.launcher("forget_conversation", { user, handle: closing.handle });
  const finding =
    holder?.finding ?? (judged && (await findStatusAfterCleanup(deps, judged, { force, deleted: commit, signal })));
  if (judged && finding) recordMergeStatus(deps, judged, finding);
  const result: CleanupResult = {
    repo: repositoryName(repository),
    branch,
    handle: conversation?.handle,
    branch_deleted: commit !== undefined,
    commit,
    scratch_removed: closing !== undefined,
    ...others,
  };
  store.transaction(() => {
    if (closing) store.conversations.update(closing.handle, { closedAt: Date.now() });
    if (own && repository.mirror) {
      const extra = own.keptBranches ?? listExtraBranches(store, own.handle);
      const deleted = result.extra_branches_deleted?.map((one) => one.branch) ?? [];
      store.conversations.update(own.handle, { keptBranches: extra.filter((name) => !deleted.includes(name)) });
    }
    deps.delegationLog.queue("cleanup", user, { ...result, ...(!force && describeForgottenTask(store, branch)) });
  });
  deps.delegationLog.flush();
  return result;
}

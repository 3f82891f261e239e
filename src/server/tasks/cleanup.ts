import { AgentboxError, hasCode } from "../../contract/errors.js";
import type { ResolvedRepository } from "../../contract/internal/launcher-api.js";
import { agentBranchSchema } from "../../contract/name-schemas.js";
import type { MergedCleanupResult } from "../../contract/public/maintenance-api.js";
import type { CleanupRequest } from "../../contract/public/requests.js";
import type { CleanupResult } from "../../contract/public/results.js";
import { parseDurationMs } from "../../util/units.js";
import type { ApiCall } from "../access/caller.js";
import type { DelegationLogWriter } from "../log/delegation-log-writer.js";
import { findReasonToKeepFiles, findUndeliveredWork } from "../maintenance/unsaved-work.js";
import type { Conversation } from "../store/records.js";
import type { Store } from "../store/store.js";
import { throwInvalidRequest } from "./invalid-request.js";
import { parseHandleFromBranch } from "./task-handles.js";
import type { AdmissionDeps } from "./validate-and-start.js";

export interface CleanupDeps extends Omit<AdmissionDeps, "layout"> {
  delegationLog: DelegationLogWriter;
}

interface UserBranch {
  user: string;
  repository: ResolvedRepository;
  branch: string;
}

/** The branch's conversation, once nothing more is being done for it. One that is still running is refused. */
async function findIdleConversation(deps: CleanupDeps, target: UserBranch): Promise<Conversation | undefined> {
  const { store, lifecycle } = deps;
  const conversation = store.conversations.find(parseHandleFromBranch(target.branch) ?? "");
  if (conversation?.user !== target.user) return undefined;
  const { handle, repository, latestInvocation } = conversation;
  if (repository.common_dir !== target.repository.common_dir) return undefined;
  if (store.invocations.get(latestInvocation).state === "running") {
    const sentence = `The task ${handle} is still running; wait for it or cancel it, then clean up.`;
    throw new AgentboxError("wrong_state", sentence);
  }
  await Promise.all(store.invocationsOf(handle).map(({ id }) => lifecycle.waitUntilIdle(id)));
  return conversation;
}

function assertDelivered(store: Store, handle: string): void {
  const undelivered = findUndeliveredWork(store, handle);
  if (!undelivered) return;
  const place = undelivered.workspace ?? "data_dir";
  const sentence = `Work of ${handle} never reached its branch and is kept in ${place}; save it, or clean up with force.`;
  throw new AgentboxError("wrong_state", sentence);
}

async function remove(deps: CleanupDeps, target: UserBranch, force: boolean): Promise<CleanupResult> {
  const { store } = deps;
  const { user, repository, branch } = target;
  const conversation = await findIdleConversation(deps, target);
  // A conversation that has moved on to another branch still needs its files.
  const closing = conversation?.branch === branch && !conversation.closedAt ? conversation.handle : undefined;
  if (closing && !force) assertDelivered(store, closing);
  const { commit } = await deps.launcher("delete_branch", { user, repository, branch, force });
  if (!commit && !conversation) {
    throw new AgentboxError("not_found", `${repository.work_tree} has no branch or task ${branch}; check the name.`);
  }
  if (closing) await deps.launcher("forget_conversation", { user, handle: closing });
  const result = {
    repo: repository.work_tree,
    branch,
    handle: conversation?.handle,
    branch_deleted: commit !== undefined,
    commit,
    scratch_removed: closing !== undefined,
  };
  store.transaction(() => {
    if (closing) store.conversations.update(closing, { closedAt: Date.now() });
    deps.delegationLog.queue("cleanup", user, result);
  });
  deps.delegationLog.flush();
  return result;
}

/** Deletes a task's branch and scratch files. A task that changed nothing has no branch, so its handle is taken too. */
export async function cleanUpTask(deps: CleanupDeps, call: ApiCall, request: CleanupRequest): Promise<CleanupResult> {
  const named = deps.store.conversations.find(request.branch);
  const branch = named?.user === call.user ? named.branch : request.branch.replace(/^refs\/heads\//, "");
  if (!agentBranchSchema.safeParse(branch).success) {
    throwInvalidRequest(`${branch} is not an agent's branch; give agent/<handle> or the handle.`);
  }
  const { repository } = await deps.launcher("resolve_repo", { user: call.user, path: request.repo_path, ref: "HEAD" });
  const lock = parseHandleFromBranch(branch) ?? branch;
  return deps.locks.run(lock, () => remove(deps, { user: call.user, repository, branch }, request.force ?? false));
}

/** Nobody named a merged branch's task, so it stays if it is recent or its files hold work that exists nowhere else. */
async function assertDisposable(
  deps: CleanupDeps,
  target: UserBranch,
  before: number,
  signal: AbortSignal,
): Promise<void> {
  const conversation = await findIdleConversation(deps, target);
  if (!conversation) return;
  // A follow-up that changed nothing leaves the branch's last commit as old as it was.
  if ((deps.store.invocations.get(conversation.latestInvocation).completedAt ?? 0) > before) {
    throw new AgentboxError("wrong_state", `The task ${conversation.handle} was in use more recently than that.`);
  }
  const reason =
    conversation.branch === target.branch &&
    (await findReasonToKeepFiles(deps.store, deps.launcher, conversation, signal));
  if (reason) throw new AgentboxError("wrong_state", reason);
}

export async function cleanUpMergedBranches(
  deps: CleanupDeps,
  call: ApiCall,
  request: { repo_path: string; older_than?: string | undefined; dry_run?: boolean | undefined },
): Promise<MergedCleanupResult> {
  const { user, signal } = call;
  const { repo_path: path, older_than = "0", dry_run = false } = request;
  const { repository } = await deps.launcher("resolve_repo", { user, path, ref: "HEAD" });
  const before = Date.now() - (parseDurationMs(older_than) ?? 0);
  const result: MergedCleanupResult = { repo: repository.work_tree, dry_run, deleted: [], kept: [] };
  for (const branch of (await deps.launcher("find_merged", { user, repository, before }, signal)).branches) {
    signal.throwIfAborted();
    // A person's own `agent/notes` is not ours to delete.
    const handle = parseHandleFromBranch(branch);
    if (!handle) continue;
    try {
      const target = { user, repository, branch };
      const commit = await deps.locks.run(handle, async () => {
        await assertDisposable(deps, target, before, signal);
        return dry_run ? undefined : (await remove(deps, target, false)).commit;
      });
      result.deleted.push({ branch, commit });
    } catch (error) {
      if (!hasCode(error, "wrong_state", "not_found", "repository")) throw error;
      result.kept.push({ branch, reason: error.message });
    }
  }
  return result;
}

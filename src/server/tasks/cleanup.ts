import type { Config } from "../../config/schema.js";
import { AgentboxError, hasCode } from "../../contract/errors.js";
import { agentBranchSchema } from "../../contract/identifiers.js";
import { repositoryName } from "../../contract/internal/mirror-api.js";
import type { RequestWithBranch } from "../../contract/public/branch-or-handle.js";
import type { MergedCleanupResult } from "../../contract/public/maintenance-api.js";
import type { CleanupRequest, RepositoryFields } from "../../contract/public/requests.js";
import type { CleanupResult } from "../../contract/public/results.js";
import { parseDurationMs } from "../../util/units.js";
import type { ApiCall } from "../access/caller.js";
import { findTaskRepository, resolveRepositoryForTask } from "../lifecycle/task-repository.js";
import type { DelegationLogWriter } from "../log/delegation-log-writer.js";
import { findReasonToKeepFiles } from "../maintenance/unsaved-work.js";
import type { Conversation } from "../store/records.js";
import { throwInvalidRequest } from "./invalid-request.js";
import { findMovedLocalTip, requireMirrorWithClientHead } from "./local-branch.js";
import { type CleanupTarget, removeBranchAndFiles } from "./remove-branch-and-files.js";
import { hasRepositoryField, identifyAndRefreshRepository } from "./repository-source.js";
import { parseHandleFromBranch } from "./task-handles.js";
import type { AdmissionDeps } from "./validate-and-start.js";

export interface CleanupDeps extends Omit<AdmissionDeps, "layout"> {
  config: Config;
  delegationLog: DelegationLogWriter;
}

function findOwnConversation({ store }: CleanupDeps, user: string, handle = ""): Conversation | undefined {
  const conversation = store.conversations.find(handle);
  return conversation?.user === user ? conversation : undefined;
}

/** Resolves once nothing more is being done for the task. One that is still running is refused. */
async function waitUntilIdle(
  { store, lifecycle }: CleanupDeps,
  { handle, latestInvocation }: Conversation,
): Promise<void> {
  if (store.invocations.get(latestInvocation).state === "running") {
    const sentence = `The task ${handle} is still running; wait for it or cancel it, then clean up.`;
    throw new AgentboxError("wrong_state", sentence);
  }
  await Promise.all(store.invocationsOf(handle).map(({ id }) => lifecycle.waitUntilIdle(id)));
}

/**
 * A task's branch is in the task's own repository. `repo_path` is often just the caller's current folder, so it counts
 * only if it has that branch: as the repository's new place if the old one is lost, and otherwise as another clone.
 */
async function findTaskTarget(
  deps: CleanupDeps,
  conversation: Conversation,
  request: RequestWithBranch<CleanupRequest>,
): Promise<CleanupTarget> {
  const { user, handle } = conversation;
  const byHandle = request.branch === handle;
  const branch = byHandle ? conversation.branch : request.branch;
  const own = await findTaskRepository(deps, handle);
  const isLost = "problem" in own;
  const target = { user, branch, conversation, repository: isLost ? conversation.repository : own.repository };
  const mirror = isLost ? undefined : await requireMirrorWithClientHead(deps.launcher, conversation, request.upload);
  if (mirror) {
    const isOwnBranch = branch === conversation.branch && !request.force;
    const localTip = isOwnBranch ? await findMovedLocalTip(deps.launcher, conversation, request.upload) : undefined;
    return { ...target, repository: { ...target.repository, mirror }, localTip };
  }
  // With an upload, the path is not one on this host.
  const path = request.upload || target.repository.mirror ? undefined : request.repo_path;
  if (path !== undefined && (isLost || (!byHandle && path !== own.repository.work_tree))) {
    const given = await resolveRepositoryForTask(deps, { ...conversation, branch }, path).catch((error) => {
      if (!hasCode(error, "repository_refused")) throw error;
    });
    if (given?.branch_tip && isLost) return { ...target, repository: given.repository };
    if (given?.branch_tip && given.repository.common_dir !== target.repository.common_dir) {
      return { user, branch, repository: given.repository };
    }
  }
  return isLost ? { ...target, problem: own.problem } : target;
}

async function findTarget(
  deps: CleanupDeps,
  call: ApiCall,
  handle: string,
  request: RequestWithBranch<CleanupRequest>,
): Promise<CleanupTarget> {
  const { user } = call;
  const conversation = findOwnConversation(deps, user, handle);
  if (conversation) {
    await waitUntilIdle(deps, conversation);
    // The remote may have merged the branch since it was last fetched. Without a fetch, the branch just stays.
    const { mirror } = conversation.repository;
    if (mirror?.source === "url" && !request.force) await deps.remotes.refresh(call, mirror.name).catch(() => {});
    return findTaskTarget(deps, conversation, request);
  }
  const { branch } = request;
  if (!hasRepositoryField(request)) {
    throw new AgentboxError(
      "not_found",
      `No task has the branch ${branch}; check the name, or give repo_path (--repo).`,
    );
  }
  const source = await identifyAndRefreshRepository(deps, call, request);
  const { repository } = await deps.launcher("resolve_repo", { user, ...source, ref: "HEAD" });
  return { user, branch, repository };
}

/** Deletes a task's branch and scratch files. A task that changed nothing has no branch, so its handle is taken too. */
export async function cleanUpTask(
  deps: CleanupDeps,
  call: ApiCall,
  request: RequestWithBranch<CleanupRequest>,
): Promise<CleanupResult> {
  const { user, signal } = call;
  const branch = request.branch.replace(/^refs\/heads\//, "");
  if (!findOwnConversation(deps, user, branch) && !agentBranchSchema.safeParse(branch).success) {
    throwInvalidRequest(`${branch} is not an agent's branch; give agent/<handle> or the handle.`);
  }
  const handle = parseHandleFromBranch(branch) ?? branch;
  return deps.locks.run(handle, async () => {
    const target = await findTarget(deps, call, handle, { ...request, branch });
    return removeBranchAndFiles(deps, target, { force: request.force ?? false, named: true, signal });
  });
}

/** The task of a branch in this repository, unless the branch was only fetched from the task's own. */
async function findConversationIn(
  deps: CleanupDeps,
  { user, repository }: CleanupTarget,
  handle: string,
): Promise<Conversation | undefined> {
  const conversation = findOwnConversation(deps, user, handle);
  if (!conversation || conversation.repository.common_dir === repository.common_dir) return conversation;
  const own = await findTaskRepository(deps, handle);
  return "problem" in own || own.repository.common_dir === repository.common_dir ? conversation : undefined;
}

/** Nobody named a merged branch's task, so it stays if it is recent or its files hold work that exists nowhere else. */
async function assertDisposable(
  deps: CleanupDeps,
  target: CleanupTarget,
  before: number,
  signal: AbortSignal,
): Promise<void> {
  const { conversation } = target;
  if (!conversation) return;
  await waitUntilIdle(deps, conversation);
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
  request: RepositoryFields & { older_than?: string | undefined; dry_run?: boolean | undefined },
): Promise<MergedCleanupResult> {
  const { user, signal } = call;
  const { older_than = "0", dry_run = false } = request;
  const source = await identifyAndRefreshRepository(deps, call, request);
  const { repository } = await deps.launcher("resolve_repo", { user, ...source, ref: "HEAD" });
  const before = Date.now() - (parseDurationMs(older_than) ?? 0);
  const result: MergedCleanupResult = { repo: repositoryName(repository), dry_run, deleted: [], kept: [] };
  for (const branch of (await deps.launcher("find_merged", { user, repository, before }, signal)).branches) {
    signal.throwIfAborted();
    // A person's own `agent/notes` is not ours to delete.
    const handle = parseHandleFromBranch(branch);
    if (!handle) continue;
    try {
      const commit = await deps.locks.run(handle, async () => {
        const target: CleanupTarget = { user, repository, branch };
        target.conversation = await findConversationIn(deps, target, handle);
        await assertDisposable(deps, target, before, signal);
        return dry_run
          ? undefined
          : (await removeBranchAndFiles(deps, target, { force: false, named: false, signal })).commit;
      });
      result.deleted.push({ branch, commit });
    } catch (error) {
      if (!hasCode(error, "wrong_state", "not_found", "repository")) throw error;
      result.kept.push({ branch, reason: error.message });
    }
  }
  return result;
}

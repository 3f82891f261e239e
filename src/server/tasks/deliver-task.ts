import { AgentboxError } from "../../contract/errors.js";
import { repositoryName } from "../../contract/internal/mirror-api.js";
import type { DeliverRequest } from "../../contract/public/requests.js";
import type { ApiCall } from "../access/caller.js";
import { deliverCommit, deliverWork, findCommitToDeliver, findExtraWork } from "../lifecycle/deliver-work.js";
import { findLocalOnlyCause, isLocalOnlyInProjectFile } from "../lifecycle/local-only.js";
import {
  type FoundRepository,
  isSameFolder,
  type RepositoryPlace,
  recordRepository,
  requireTaskRepository,
  resolveRepositoryForTask,
} from "../lifecycle/task-repository.js";
import type { Conversation, Invocation } from "../store/records.js";
import type { CleanupDeps } from "./cleanup.js";
import { type LatePublishDeps, publishEndedTask } from "./publish-ended-task.js";

const DELIVERED_LATE =
  "The work could not be delivered when the task ended; it has been delivered since, so review its branch and its checks as usual.";

/** A delivery adds the task's code to the other repository, from where a new task could send it to a remote model. */
async function assertStaysLocal(deps: CleanupDeps, conversation: Conversation, found: FoundRepository): Promise<void> {
  const { config, launcher } = deps;
  const { user } = conversation;
  const { repository, borrows_from: borrowsFrom, manifests } = found;
  if (repository.mirror && repository.common_dir === conversation.repository.common_dir) return;
  const cause = await findLocalOnlyCause(config, launcher, conversation);
  const target = { user, repository, borrowsFrom, localOnly: isLocalOnlyInProjectFile(manifests) };
  if (!cause || (await findLocalOnlyCause(config, launcher, target))) return;
  const sentence = `${cause} and ${repository.work_tree} is not, so the task's code cannot go there; mark it local_only, or name another clone.`;
  throw new AgentboxError("local_only", sentence);
}

async function findTarget(deps: CleanupDeps, conversation: Conversation, path?: string): Promise<FoundRepository> {
  const { handle } = conversation;
  const found = await (path ? resolveRepositoryForTask(deps, conversation, path) : requireTaskRepository(deps, handle));
  if (!isSameFolder(conversation, found)) await assertStaysLocal(deps, conversation, found);
  return found;
}

/** A final state never changes, so only the failure's advice does. */
function recordLateDelivery({ store, delegationLog }: CleanupDeps, id: string): void {
  store.transaction(() => {
    const { user, handle, repository, delivered, extraBranches, failure } = store.invocations.get(id);
    store.invocations.update(id, {
      failure: failure && { ...failure, message: DELIVERED_LATE },
      awaitsDelivery: undefined,
      deliveredLate: true,
    });
    const line = {
      handle,
      invocation_id: id,
      repo: repositoryName(repository),
      ...delivered,
      extra_branches: extraBranches,
    };
    delegationLog.queue("delivery", user, { ...line, merge_status: "open" });
  });
  delegationLog.flush();
}

/** Makes the extra branches again that were delivered and that this repository lacks, as a fresh clone does. */
async function remakeExtraBranches(
  deps: CleanupDeps,
  conversation: Conversation,
  place: RepositoryPlace,
): Promise<void> {
  const { user, handle } = conversation;
  const { repository, folderId: folder_id } = place;
  for (const { id, extraBranches = [] } of deps.store.invocationsOf(handle)) {
    const current = [...extraBranches];
    for (const [n, extra] of extraBranches.entries()) {
      const { branch, commit } = extra;
      if (
        (await resolveRepositoryForTask(deps, { ...conversation, branch }, repository.mirror ?? repository.work_tree))
          .branch_tip
      )
        continue;
      const outcome = await deps.launcher("deliver", { user, handle, repository, folder_id, commit, branch });
      current[n] = { ...extra, branch: outcome.branch };
      deps.store.invocations.update(id, { extraBranches: current });
    }
  }
}

async function deliver(
  deps: CleanupDeps,
  { id, handle, tryKey }: Invocation,
  path: string | undefined,
): Promise<Invocation> {
  const { store } = deps;
  if (tryKey) {
    const sentence = `${handle} is a try of an evaluation, so it gets no branch; \`agentbox diff ${handle}\` prints its work.`;
    throw new AgentboxError("wrong_state", sentence);
  }
  const conversation = store.conversations.find(handle);
  if (!conversation || conversation.closedAt) {
    throw new AgentboxError("wrong_state", `${handle} was cleaned up, so it has no work to deliver; start a new task.`);
  }
  const found = await findTarget(deps, conversation, path);
  const place = { repository: found.repository, folderId: conversation.folderId };
  const invocation = store.invocations.get(id);
  // A running task delivers by itself, so it only needs to know where.
  const isIdle = store.invocations.get(conversation.latestInvocation).state !== "running";
  if (!isIdle && id !== conversation.latestInvocation) {
    throw new AgentboxError("wrong_state", `A follow-up of ${handle} is running; wait for it, then deliver.`);
  }
  const isLate =
    isIdle &&
    ((!invocation.delivered && findCommitToDeliver(store, invocation) !== undefined) ||
      findExtraWork(store, invocation).length > 0);
  // A fresh clone lacks even the work that was delivered.
  const lacking = isIdle && id === conversation.latestInvocation && !found.branch_tip ? conversation.tip : undefined;
  // A delivery makes sure by itself that the history is the same, and can also tell by older commits.
  if (isIdle) await remakeExtraBranches(deps, conversation, place);
  if (isLate) await deliverWork({ ...deps, id }, place);
  else if (lacking) await deliverCommit({ ...deps, id }, place, lacking);
  else if (found.lacks_history && !isSameFolder(conversation, found)) {
    const sentence = `The repository at ${JSON.stringify(path)} lacks the commit that ${handle} began from; fetch it, or name another.`;
    throw new AgentboxError("repository_refused", sentence);
  }
  recordRepository(store, handle, found);
  // A crash can come between a delivery and its record.
  if (isLate || (isIdle && invocation.awaitsDelivery)) recordLateDelivery(deps, id);
  return store.invocations.get(id);
}

/**
 * Delivers and publishes a task's work without running it again. `repo_path` becomes the task's repository. It is safe
 * to repeat.
 */
export function deliverTask(
  deps: CleanupDeps & LatePublishDeps,
  call: ApiCall,
  invocation: Invocation,
  request: DeliverRequest,
): Promise<Invocation> {
  return deps.locks.run(invocation.handle, async () =>
    publishEndedTask(deps, call, await deliver(deps, invocation, request.repo_path), request),
  );
}

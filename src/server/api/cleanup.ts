import { AgentboxError } from "../../contract/errors.js";
import type { Repository } from "../../contract/launcher-api.js";
import { agentBranchSchema } from "../../contract/names.js";
import type { CleanupRequest } from "../../contract/requests.js";
import type { CleanupResult } from "../../contract/results.js";
import { handleOfBranch } from "../lifecycle/handles.js";
import type { Conversation } from "../store/records.js";
import type { Call } from "./call.js";

function conversationIn({ store, user }: Call, repository: Repository, branch: string): Conversation | undefined {
  const conversation = store.conversations.find(handleOfBranch(branch) ?? "");
  const matches = conversation?.user === user && conversation.repository.common_dir === repository.common_dir;
  return matches ? conversation : undefined;
}

async function requireIdle({ store, lifecycle }: Call, { handle, latestInvocation }: Conversation): Promise<void> {
  if (store.invocations.get(latestInvocation).state === "running") {
    throw new AgentboxError(
      "wrong_state",
      `The task ${handle} is still running; wait for it or cancel it, then clean up.`,
    );
  }
  await Promise.all(store.invocations.select("handle = ?", handle).map(({ id }) => lifecycle.settled(id)));
}

/** Work that never reached a branch is as unmerged as can be, and its only copy is among the scratch files. */
function requireDelivered({ store }: Call, { handle }: Conversation): void {
  const all = store.invocations.select("handle = ?", handle);
  const stranded = all.find(({ state, keptRun, delivered }) => {
    if (state !== "failed" || !keptRun) return false;
    const { collected } = store.runs.get(keptRun);
    // Also when the rounds before it were delivered.
    if (!collected) return true;
    if (delivered) return false;
    return collected.commit !== undefined && !all.some((later) => later.delivered && later.base === collected.commit);
  });
  if (!stranded) return;
  const place = stranded.workspace ?? "data_dir";
  const sentence = `Work of ${handle} never reached its branch and is kept in ${place}; save it, or clean up with force.`;
  throw new AgentboxError("wrong_state", sentence);
}

async function remove(call: Call, repository: Repository, branch: string, force: boolean): Promise<CleanupResult> {
  const { store, user } = call;
  const conversation = conversationIn(call, repository, branch);
  if (conversation) await requireIdle(call, conversation);
  if (conversation?.branch === branch && !conversation.closedAt && !force) requireDelivered(call, conversation);
  const { commit } = await call.launcher("delete_branch", { user, repository, branch, force });
  if (!commit && !conversation) {
    throw new AgentboxError("not_found", `${repository.work_tree} has no branch or task ${branch}; check the name.`);
  }
  // A conversation that has moved on to another branch still needs its files.
  const closing = conversation?.branch === branch && !conversation.closedAt ? conversation.handle : undefined;
  if (closing) await call.launcher("forget_conversation", { user, handle: closing });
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
    call.delegationLog.queue("cleanup", user, result);
  });
  call.delegationLog.flush();
  return result;
}

/** Deletes a task's branch and scratch files. A task that changed nothing has no branch, so its handle is taken too. */
export async function cleanUp(call: Call, request: CleanupRequest): Promise<CleanupResult> {
  const named = call.store.conversations.find(request.branch);
  const branch = named?.user === call.user ? named.branch : request.branch.replace(/^refs\/heads\//, "");
  if (!agentBranchSchema.safeParse(branch).success) {
    throw new AgentboxError(
      "invalid_request",
      `${branch} is not an agent's branch; give agent/<handle> or the handle.`,
    );
  }
  const { repository } = await call.launcher("resolve_repo", { user: call.user, path: request.repo_path, ref: "HEAD" });
  const lock = handleOfBranch(branch) ?? branch;
  return call.locks.run(lock, () => remove(call, repository, branch, request.force ?? false));
}

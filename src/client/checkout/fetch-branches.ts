import { AgentboxError } from "../../contract/errors.js";
import type { FetchRequest, FetchResult } from "../fetch-types.js";
import { branchRenamedWarnings, fetchTask, findTaskCheckout } from "./fetch-task.js";
import { parseHandleOrBranchName } from "./local-branches.js";
import { checkoutRefusedError, openCheckout, requireCommit } from "./open-checkout.js";
import { findRepositoryKey } from "./repository-key.js";
import { mapWithFetchConcurrency, toClientError, type UploadModeContext } from "./upload-mode-context.js";

async function fetchOne(call: UploadModeContext, name: string, repo_path: string | undefined): Promise<FetchResult> {
  const handle = parseHandleOrBranchName(name)?.handle ?? name;
  const task = await call.connection.findTask(handle);
  if (!task) {
    const { repo } = await call.run("dispatch_inspect", { handle });
    throw new AgentboxError(
      "wrong_state",
      `${handle} has nothing to fetch: its branch is made in ${repo} on the host.`,
    );
  }
  if (task.branches.length === 0) {
    const sentence = task.running
      ? `${handle} is still running; \`agentbox dispatch wait ${handle}\` fetches its branch when it ends.`
      : `${handle} has no branch: it changed no file, or was cleaned up.`;
    throw new AgentboxError("wrong_state", sentence);
  }
  const checkout = await findTaskCheckout(task, repo_path ? [repo_path] : [call.folder, task.repository && task.repo]);
  if (!checkout) {
    const place = JSON.stringify(repo_path ?? call.folder ?? ".");
    throw checkoutRefusedError(
      `${place} is not in a clone of ${task.repo}, where ${handle} began; name one with --repo.`,
    );
  }
  const branches = await fetchTask(call.connection, checkout, task, { restore: true });
  return { repo: checkout.work_tree, branches, failed: [], warnings: branchRenamedWarnings(branches) };
}

async function fetchAll({ connection }: UploadModeContext, folder: string): Promise<FetchResult> {
  const checkout = await openCheckout(folder);
  const repository = await findRepositoryKey(checkout, await requireCommit(checkout));
  const { tasks } = await connection.call("list_mirrored_tasks", { repository, all: true });
  const failed: FetchResult["failed"] = [];
  const fetched = await mapWithFetchConcurrency(
    tasks.filter(({ running }) => !running),
    (task) =>
      fetchTask(connection, checkout, task).catch((error) => {
        failed.push({ handle: task.handle, error: toClientError(error).message });
        return [];
      }),
  );
  const branches = fetched.flat().filter(({ updated }) => updated);
  return { repo: checkout.work_tree, branches, failed, warnings: branchRenamedWarnings(branches) };
}

/** `agentbox fetch`. */
export function fetchBranches(call: UploadModeContext, { handle, repo_path }: FetchRequest): Promise<FetchResult> {
  return handle === undefined ? fetchAll(call, repo_path ?? call.folder ?? ".") : fetchOne(call, handle, repo_path);
}

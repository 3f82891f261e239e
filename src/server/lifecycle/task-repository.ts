import { AgentboxError, hasCode } from "../../contract/errors.js";
import type { LauncherApi } from "../../contract/internal/launcher-api.js";
import { type Mirror, repositoryName } from "../../contract/internal/mirror-api.js";
import type { ResponseOf } from "../../contract/public/operation-types.js";
import type { LauncherClient } from "../rpc-clients.js";
import type { Conversation } from "../store/records.js";
import type { Store } from "../store/store.js";
import { listCodePaths } from "./local-only.js";
import { addWarnings } from "./task-context-helpers.js";

/** A repository may move again between being found and being used. */
const MAX_TRIES = 4;

/** The repository is refused or damaged, or its user has left the config. */
const UNREACHABLE = ["repository_refused", "repository", "not_found"] as const;

export interface RepositoryDeps {
  store: Store;
  launcher: LauncherClient;
  shutdown?: AbortSignal;
}

export type FoundRepository = ResponseOf<LauncherApi["resolve_repo"]>;
export type RepositoryPlace = Pick<Conversation, "repository" | "folderId">;

/** What is at a path or in a mirror, and whether it has the task's history and branch. Fails as `repository_refused`. */
export function resolveRepositoryForTask(
  deps: RepositoryDeps,
  conversation: Conversation,
  place: string | Mirror,
): Promise<FoundRepository> {
  const source = typeof place === "string" ? { path: place } : { mirror: place };
  const { user, branch, trusted, base, tip } = conversation;
  const history = [trusted, base, tip].filter((commit) => commit !== undefined);
  return deps.launcher("resolve_repo", { user, ...source, ref: "HEAD", branch, history }, deps.shutdown);
}

export function isSameFolder({ folderId }: Conversation, found: FoundRepository): boolean {
  return folderId !== undefined && folderId === found.folder_id;
}

/** Makes this the repository of the task and all its follow-ups. */
export function recordRepository(store: Store, handle: string, found: FoundRepository): void {
  const { repository, folder_id: folderId, borrows_from: borrowsFrom } = found;
  const before = store.conversations.get(handle);
  const { work_tree: from, common_dir } = before.repository;
  const moved = from !== repository.work_tree || common_dir !== repository.common_dir;
  if (!moved && before.folderId === folderId) return;
  store.transaction(() => {
    store.conversations.update(handle, { repository, folderId, borrowsFrom, formerPaths: listCodePaths(before) });
    if (!moved) return;
    for (const { id, firstWorkTree, repository: old } of store.invocationsOf(handle)) {
      store.invocations.update(id, { repository, firstWorkTree: firstWorkTree ?? old.work_tree });
    }
    const message = `The task's repository moved from ${JSON.stringify(repositoryName(before.repository))} to ${JSON.stringify(repository.work_tree)}.`;
    addWarnings({ store, id: before.latestInvocation }, [{ code: "repository_moved", message }]);
  });
}

/**
 * Finds a task's repository where it was, or else where it has been moved to within the user's roots, and records the
 * place. `problem` is a clause that says why it was not found.
 */
export async function findTaskRepository(
  deps: RepositoryDeps,
  handle: string,
): Promise<FoundRepository | { problem: string }> {
  const conversation = deps.store.conversations.get(handle);
  const { user, repository, folderId } = conversation;
  const { work_tree, git_dir, common_dir, mirror } = repository;
  let problem: string | undefined;
  const tryPath = async (path: string | Mirror): Promise<FoundRepository | undefined> => {
    try {
      const found = await resolveRepositoryForTask(deps, conversation, path);
      const isClone = found.repository.common_dir === common_dir && !found.lacks_history;
      if (isClone || isSameFolder(conversation, found)) return found;
      problem ??= `The repository at ${JSON.stringify(mirror?.name ?? path)} is not the one that the task began in`;
    } catch (error) {
      if (!hasCode(error, ...UNREACHABLE)) throw error;
      // A refusal's own advice is for someone who has just typed the path.
      problem ??= error.message.replace(/(; [^;]*|\.)$/, "");
    }
    return undefined;
  };
  // A mirror never moves.
  if (mirror) return (await tryPath(mirror)) ?? { problem: problem ?? "The task's mirror was not found" };
  // A linked worktree can be removed while its repository stays.
  let found = (await tryPath(work_tree)) ?? (git_dir === `${work_tree}/.git` ? undefined : await tryPath(common_dir));
  for (let tries = 0, tried: string | undefined; !found && folderId && tries < MAX_TRIES; tries++) {
    const search = { user, was: common_dir, folder_id: folderId };
    const { path } = await deps.launcher("find_moved_repo", search, deps.shutdown).catch((error) => {
      if (!hasCode(error, ...UNREACHABLE)) throw error;
      return { path: undefined };
    });
    // One that is still in the same place was refused for another reason than a move.
    if (!path || path === tried) break;
    tried = path;
    problem = undefined;
    found = await tryPath(path);
  }
  if (!found) return { problem: problem ?? "The task's repository was not found" };
  recordRepository(deps.store, handle, found);
  return found;
}

export function adviseOnLostRepository(handle: string): string {
  return `put it back, or name its place or a clone of it within repos_root with \`agentbox deliver ${handle} --repo PATH\` (deliver_task)`;
}

export async function requireTaskRepository(deps: RepositoryDeps, handle: string): Promise<FoundRepository> {
  const found = await findTaskRepository(deps, handle);
  if (!("problem" in found)) return found;
  throw new AgentboxError("repository_refused", `${found.problem}; ${adviseOnLostRepository(handle)}.`);
}

/**
 * Runs a step on the task's repository. Only if the step fails is the repository looked for, and the step repeated in
 * its new place. If it is not found, this fails as `repository_refused`.
 */
export async function withTaskRepository<T>(
  deps: RepositoryDeps,
  handle: string,
  step: (place: RepositoryPlace) => Promise<T>,
): Promise<T> {
  for (let tries = 1; ; tries++) {
    const place = deps.store.conversations.get(handle);
    try {
      return await step(place);
    } catch (error) {
      // A container whose mount has just gone fails as `spawn`.
      if (tries === MAX_TRIES || !hasCode(error, "repository_refused", "repository", "spawn")) throw error;
      const found = await findTaskRepository(deps, handle);
      if ("problem" in found) {
        const sentence = `${found.problem}; put it back, or start the task again where the repository is now.`;
        throw new AgentboxError("repository_refused", sentence, { cause: error });
      }
      // After a refusal, a repository that is found in its old place has been put back meanwhile.
      if (found.repository.common_dir === place.repository.common_dir && error.code !== "repository_refused")
        throw error;
    }
  }
}

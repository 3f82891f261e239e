import type { z } from "zod";
import type { ConversationRef, LauncherApi } from "../../contract/internal/launcher-api.js";
import type { ResponseOf } from "../../contract/public/operation-types.js";
import type { AllowedFolder, StepName, StepRequest } from "../../helper/step-types.js";

export type LauncherRequest<Name extends keyof LauncherApi> = z.output<LauncherApi[Name]["request"]>;
export type LauncherResponse<Name extends keyof LauncherApi> = Promise<ResponseOf<LauncherApi[Name]>>;

/** Reads and writes the users' repositories. `gitAndWorkspaceApi` describes each call. */
export interface RepositoryOperations {
  resolve(request: LauncherRequest<"resolve_repo">): LauncherResponse<"resolve_repo">;
  findMoved(request: LauncherRequest<"find_moved_repo">): LauncherResponse<"find_moved_repo">;
  snapshot(request: LauncherRequest<"snapshot">): LauncherResponse<"snapshot">;
  captureUncommitted(request: LauncherRequest<"capture_uncommitted">): LauncherResponse<"capture_uncommitted">;
  deliver(request: LauncherRequest<"deliver">): LauncherResponse<"deliver">;
  findConflicts(request: LauncherRequest<"find_conflicts">): LauncherResponse<"find_conflicts">;
  findCiChanges(request: LauncherRequest<"find_ci_changes">): LauncherResponse<"find_ci_changes">;
  readBranches(request: LauncherRequest<"read_branches">): LauncherResponse<"read_branches">;
  mergeContributions(request: LauncherRequest<"merge_contributions">): LauncherResponse<"merge_contributions">;
  startMerge(request: LauncherRequest<"start_merge">): LauncherResponse<"start_merge">;
  readHistory(request: LauncherRequest<"read_history">): LauncherResponse<"read_history">;
  resolveTasks(request: LauncherRequest<"resolve_evaluation_tasks">): LauncherResponse<"resolve_evaluation_tasks">;
  addHiddenTests(request: LauncherRequest<"add_hidden_tests">): LauncherResponse<"add_hidden_tests">;
  findMerged(request: LauncherRequest<"find_merged">): LauncherResponse<"find_merged">;
  inspectBranches(request: LauncherRequest<"inspect_branches">): LauncherResponse<"inspect_branches">;
  deleteBranch(request: LauncherRequest<"delete_branch">): LauncherResponse<"delete_branch">;
  /** Removes the conversation's object store. */
  removeObjects(conversation: ConversationRef): Promise<void>;
}

/** Fills, reads and removes the users' mirrors. `mirrorApi` describes each call. */
export interface MirrorOperations {
  read(request: LauncherRequest<"read_mirror">): LauncherResponse<"read_mirror">;
  receive(request: LauncherRequest<"receive_pack">): LauncherResponse<"receive_pack">;
  send(request: LauncherRequest<"send_pack">): LauncherResponse<"send_pack">;
  list(): LauncherResponse<"list_mirrors">;
  remove(request: LauncherRequest<"remove_mirror">): LauncherResponse<"remove_mirror">;
  repack(request: LauncherRequest<"repack_mirror">): LauncherResponse<"repack_mirror">;
}

/** Fetches into and pushes from the mirrors of URLs. `remoteMirrorApi` describes each call. */
export interface RemoteMirrorOperations {
  fetchRemote(request: LauncherRequest<"fetch_remote">): LauncherResponse<"fetch_remote">;
  fetchCommits(request: LauncherRequest<"fetch_commits">): LauncherResponse<"fetch_commits">;
  findSubmodules(request: LauncherRequest<"find_submodules">): LauncherResponse<"find_submodules">;
  pushRemote(request: LauncherRequest<"push_remote">): LauncherResponse<"push_remote">;
}

/** Who a step on a repository runs as, and what it sees. */
export interface RepositoryAccess {
  as: { uid: number; gid: number };
  roots: AllowedFolder[];
  folders: StepMount[];
}

/** A host folder that a step may use, and the path at which the step sees it. */
export interface StepMount {
  source: string;
  target: string;
  writable?: boolean;
}

export interface GitStepOptions<S extends StepName, R> {
  /** What the step works on. A step never runs twice at once on one subject. One that only reads needs none. */
  subject?: string;
  as: { uid: number; gid: number };
  /** All that the step can see of the host. */
  folders: StepMount[];
  request: StepRequest<S>;
  result: z.ZodType<R>;
}

/** Runs the steps of src/helper in isolation, because the launcher itself never opens a user's repository. */
export interface GitStepRunner {
  run<S extends StepName, R>(step: S, options: GitStepOptions<S, R>): Promise<R>;
  /** Removes folders of the launcher's, whichever user wrote the files in them. */
  removeFolders(subject: string, dirs: string[]): Promise<void>;
}

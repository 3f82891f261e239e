import { z } from "zod";
import {
  agentBranchSchema,
  commitIdSchema,
  objectFormatSchema,
  revisionSchema,
  runIdSchema,
  taskHandleSchema,
  userNameSchema,
} from "../identifiers.js";
import { skillSchema } from "../public/agent-skill.js";
import { branchStateQuerySchema, currentBranchStateSchema, MAX_BRANCH_QUERIES } from "../public/branches.js";
import {
  checkCommandSchema,
  MAX_ANSWER_SCHEMA_BYTES,
  protectedGlobsSchema,
  pythonEnvPathSchema,
  testReportGlobSchema,
} from "../public/requests.js";
import { diffStatsSchema, extraBranchSchema, leftOutFileSchema, warningSchema } from "../public/results.js";
import { FLAG_CODES } from "../public/review-flags.js";
import { taskEnvSchema } from "../public/task-env.js";
import { diagnosticsSchema } from "./diagnostics.js";
import { commitManifestsSchema, environmentApi, fileTextOrProblemSchema } from "./environment-api.js";
import { gitHistoryCallSchemas } from "./git-history-api.js";
import { remoteMirrorApi } from "./git-remote-api.js";
import { mergeCallSchemas } from "./merge-api.js";
import { mirrorApi, mirrorSchema } from "./mirror-api.js";
import { serverContainerApi } from "./server-container-api.js";

const done = z.object({});
const hostPath = z.string().startsWith("/").max(4096);
const plainPath = z.string().regex(/^[\w.-]+(\/[\w.-]+)*$/);
const warnings = z.array(warningSchema);
/** Tells a folder from every other on its file system, and stays the same when the folder is renamed. */
const folderId = z.string().regex(/^\d{1,30}-\d{1,30}$/);

/** A repository as `resolve_repo` found it, by real paths. Each later use is checked against the user's roots again. */
const repositorySchema = z.strictObject({
  /** The top folder of the checkout, or the repository itself when it is bare. */
  work_tree: hostPath,
  git_dir: hostPath,
  /** Shared by all worktrees, so this is the repository's identity. */
  common_dir: hostPath,
  object_format: objectFormatSchema,
  /** If this is given, the launcher finds the repository by it and the user, and ignores the paths above. */
  mirror: mirrorSchema.optional(),
});
export type ResolvedRepository = z.output<typeof repositorySchema>;

export type FileTextOrProblem = z.output<typeof fileTextOrProblemSchema>;

const repositoryRef = z.strictObject({ user: userNameSchema, repository: repositorySchema });
const runRef = z.strictObject({ run: runIdSchema });
const conversationRef = z.strictObject({ user: userNameSchema, handle: taskHandleSchema });
const workspaceRef = conversationRef.extend(runRef.shape);
export type ConversationRef = z.output<typeof conversationRef>;
export type RunRef = z.output<typeof workspaceRef>;

const sandboxStart = workspaceRef.extend({
  /** A name from the config's `images`. */
  image: z.string().max(200).optional(),
  /** Names from the config's `services`. */
  services: z.array(z.string().max(200)).max(8).optional(),
  env: taskEnvSchema,
  python_env: pythonEnvPathSchema.optional(),
  timeout_ms: z.int().positive(),
});

/** Given if a check's test reports are wanted. Without it, the command runs by itself. */
const checkTestOptionsSchema = z.strictObject({
  /** The user's glob. Without one, the reports of the runners that we recognise are saved. */
  report: testReportGlobSchema.optional(),
  /** Whether the steps after failing tests run too. The check fails all the same. */
  keep_going: z.boolean().optional(),
});
export type TestReportOptions = z.output<typeof checkTestOptionsSchema>;

const sandboxEndSchema = z.object({
  /**
   * `exit`: the program ended by itself. `deadline`: its time ran out. `stopped`: SIGTERM came from outside.
   * `spawn`: the program could not be started. `killed`: the container died with no report, or is gone.
   */
  ended: z.enum(["exit", "deadline", "stopped", "spawn", "killed"]),
  /** 128 plus the signal, if a signal ended the program. */
  exit_code: z.number().optional(),
  out_of_memory: z.boolean(),
  /** For a check that failed after losing a service, the sentence that says so. */
  service_failure: z.string().optional(),
  /** For one that was ended from outside, what did it, as the start of a sentence. */
  outside_cause: z.string().optional(),
  /** For a run with a volume of its own. */
  volume_full: z.boolean().optional(),
  /** Epoch milliseconds. */
  started_at: z.number().optional(),
  finished_at: z.number().optional(),
});
export type SandboxExit = z.output<typeof sandboxEndSchema>;

/** A commit of work that was only in the agent's own git, such as on a branch that it left. */
const extraWorkSchema = extraBranchSchema.omit({ branch: true }).extend({ commit: commitIdSchema });
export type LeftBehindAgentCommit = z.output<typeof extraWorkSchema>;

/** The commits of one `find_conflicts`, whose pairs grow with the square of this. */
export const MAX_CONFLICT_CHECK_COMMITS = 100;

/** The paths are untrusted. */
const fileCountsSchema = z.array(z.object({ path: z.string(), insertions: z.number(), deletions: z.number() }));
export type LineCountsPerFile = z.output<typeof fileCountsSchema>;

const collectedSchema = z.object({
  /** Absent when the files equal `parent`'s. */
  commit: commitIdSchema.optional(),
  changes: diffStatsSchema,
  /** Since `branch_base`, if the request had one. */
  branch_changes: diffStatsSchema.optional(),
  /** Untrusted and bounded, as is `left_out`. */
  diff_stat: z.string(),
  left_out: z.array(leftOutFileSchema),
  /** `count` is how many files raised the flag. `paths` names the first few, and is untrusted. */
  flags: z.array(z.object({ code: z.enum(FLAG_CODES), count: z.number(), paths: z.array(z.string()) })).default([]),
  /** Whether `diff_stat`, `left_out` or the `diff` file was cut short. */
  truncated: z.boolean(),
  /** If the `diff` or the `branch-diff` file was cut short, the files that it should have had. */
  cut_patch_files: fileCountsSchema.optional(),
  cut_branch_patch_files: fileCountsSchema.optional(),
  /** Includes what still applies of `earlier_extra_work`. */
  extra_work: z.array(extraWorkSchema).optional(),
  /** With `merge_parents`, the first few files that still have conflict markers. Untrusted. */
  markers_left: z.array(z.string()).optional(),
  warnings,
});
export type CollectedChanges = z.output<typeof collectedSchema>;

/** The sandbox calls. A run has one sandbox, which holds an agent or a check. */
const sandboxApi = {
  /** Fails as `engine_unavailable`, or as `agent_unavailable` when this agent cannot be started here. */
  check_agent: {
    request: z.strictObject({ agent: z.string() }),
    response: z.object({ version: z.string().optional(), built_in: z.boolean().optional() }),
  },
  /** Fails as `invalid_request`, with the cause, when a sandbox of this user's could not be given it. */
  check_python_env: { request: z.strictObject({ user: userNameSchema, path: pythonEnvPathSchema }), response: done },
  /**
   * Starts the agent on the run's prepared workspace, with the run's `prompt` file as stdin, and answers once it
   * runs. A repeat never starts it again. Fails as `wrong_state` once the run has been stopped or removed.
   */
  start_agent: {
    request: sandboxStart.extend({
      agent: z.string(),
      model: z.string(),
      token: z.string().regex(/^[\w-]{16,128}$/),
      /** The run that began this agent session. It names the folder that keeps the agent's transcript. */
      first_run: runIdSchema,
      session_id: z.string().regex(/^\w[\w-]{0,127}$/),
      resume: z.boolean(),
      max_turns: z.int().positive(),
      use_guide: z.boolean(),
      /** The workspace is mounted read-only. The work to review, if any, is what has changed since `review_base`. */
      read_only: z.strictObject({ review_base: commitIdSchema.optional() }).optional(),
      effort: z
        .string()
        .regex(/^[a-z]{1,20}$/)
        .optional(),
      skill: skillSchema.optional(),
      schema: z.string().startsWith("{").max(MAX_ANSWER_SCHEMA_BYTES).optional(),
    }),
    response: done,
  },
  /** As `start_agent`, with no socket, and with both streams in the run's `stdout` file and the test reports in `reports`. */
  start_check: {
    request: sandboxStart.extend({
      command: checkCommandSchema,
      tests: checkTestOptionsSchema.optional(),
    }),
    response: done,
  },
  /** Answers when the sandbox has ended, however long that takes. */
  wait_sandbox: { request: runRef, response: sandboxEndSchema },
  /** Prevents any later start, then sends SIGTERM, with SIGKILL after the grace or `at_once`. Answers once nothing runs. */
  stop_sandbox: { request: runRef.extend({ at_once: z.boolean().optional() }), response: done },
  /** Prevents any later start, and answers once the sandbox is known to be gone. */
  remove_sandbox: { request: runRef, response: done },
  /** The runs that have a sandbox, running or not. */
  list_sandboxes: { request: z.strictObject({}), response: z.object({ runs: z.array(runIdSchema) }) },
} as const;

/** The git and workspace calls. A git step fails as `repository`, with a message that names no file. */
export const gitAndWorkspaceApi = {
  /** Finds the repository and pins `ref`. Fails as `repository_refused`, with the cause. */
  resolve_repo: {
    request: z.strictObject({
      user: userNameSchema,
      /** Exactly one of these two is given. */
      path: hostPath.optional(),
      mirror: mirrorSchema.optional(),
      ref: revisionSchema.optional(),
      branch: agentBranchSchema.optional(),
      /** Small text files to read from HEAD, by their path from the top folder. */
      files: z.array(plainPath.max(200)).max(8).optional(),
      /** Commits that show whether this is an earlier task's repository. */
      history: z.array(commitIdSchema).max(8).optional(),
    }),
    response: z.object({
      repository: repositorySchema,
      /** Of `common_dir`. Absent on a file system that does not record when a folder was made. */
      folder_id: folderId.optional(),
      /** Whether the repository has none of the commits in `history`. */
      lacks_history: z.boolean().optional(),
      /** The object stores of other repositories that it borrows objects from. */
      borrows_from: z.array(z.string()).optional(),
      /** Those of `files` that exist. */
      files: z.record(z.string(), fileTextOrProblemSchema).optional(),
      commit: commitIdSchema,
      /** The user's own HEAD, which `files` are read from whatever `ref` is. */
      head: commitIdSchema,
      /** The branch that HEAD is on, or `HEAD` when it is detached. */
      head_branch: z.string(),
      /** Of HEAD and of `commit`. Absent when a tree cannot be read, which `snapshot` then explains. */
      manifests: z.object({ head: commitManifestsSchema, pinned: commitManifestsSchema }).optional(),
      /** Where `branch` is, if it exists. */
      branch_tip: commitIdSchema.optional(),
      /** In a mirror, whether `commit` contains `branch_tip`, or else is contained in it. */
      against_branch: z.enum(["ahead", "behind"]).optional(),
      /** `agent-` where a branch named `agent` rules out `agent/`. */
      branch_prefix: z.enum(["agent/", "agent-"]),
      /** `uncommitted_changes` is looked for only when no `ref` was given. */
      warnings,
    }),
  },
  /** Searches the user's roots for a common dir that was renamed or moved, beginning near where it `was`. */
  find_moved_repo: {
    request: z.strictObject({ user: userNameSchema, was: hostPath, folder_id: folderId }),
    response: z.object({ path: hostPath.optional() }),
  },
  /** The `local_only` root, if any, that one of these real paths is inside of, or contains. */
  find_local_only: {
    request: z.strictObject({ paths: z.array(hostPath) }),
    response: z.object({ root: z.string().optional() }),
  },
  /** Copies a commit's objects into the conversation's object store. */
  snapshot: {
    request: conversationRef.extend({
      repository: repositorySchema,
      commit: commitIdSchema,
      /** The user's HEAD. Its branch names the pack cache to use, and only this commit is ever added to that cache. */
      head: z.strictObject({ commit: commitIdSchema, branch: z.string().max(4096) }).optional(),
    }),
    response: z.object({ warnings }),
  },
  /** Commits the user's working tree onto `parent`, in the conversation's object store. With no change, gives `parent`. */
  capture_uncommitted: {
    request: conversationRef.extend({ repository: repositorySchema, parent: commitIdSchema }),
    response: z.object({
      commit: commitIdSchema,
      manifests: z.object({ head: commitManifestsSchema, pinned: commitManifestsSchema }).optional(),
      warnings,
    }),
  },
  /** Checks out a commit of the object store, copied or collected, on `branch` or else detached. */
  prepare_workspace: {
    request: workspaceRef.extend({
      commit: commitIdSchema,
      branch: agentBranchSchema.optional(),
      /** From `hold_environment`. A set-up gives its own run's id, which is that of the environment that it builds. */
      environment: runIdSchema.optional(),
    }),
    response: done,
  },
  /**
   * Commits the workspace's files onto `parent` in the conversation's object store, and writes the patch to the run's
   * `diff` file. `date` (epoch seconds) is the commit's, so that a repeat gives the same id.
   */
  collect: {
    request: workspaceRef.extend({
      parent: commitIdSchema,
      /** `parent` or an ancestor. The patch, the counts and the flags are of all that changed since it. */
      since: commitIdSchema.optional(),
      /** A follow-up's first base. The flags are then of all that changed since it, and so is `branch-diff`. */
      branch_base: commitIdSchema.optional(),
      /** Where the user last moved the branch to. What changed since then is flagged too. */
      user_tip: commitIdSchema.optional(),
      /**
       * The task's earlier tip and its new base, if `since` is their merge with conflicts. The commit then has these parents,
       * so that no history holds the markers, and no extra work is collected.
       */
      merge_parents: z.tuple([commitIdSchema, commitIdSchema]).optional(),
      /** What these globs match is committed as it is in `since`, whatever the workspace holds. */
      protect: protectedGlobsSchema.optional(),
      /** The check command. Changes to what it runs are flagged and, with `protect`, undone. */
      checks: checkCommandSchema.optional(),
      /** The `extra_work` of the attempt's round before. */
      earlier_extra_work: z.array(extraWorkSchema).max(100).optional(),
      message: z.string().max(4000),
      date: z.int(),
      /** Frees disk space by first deleting what the run wrote that would never be committed. */
      discard_ignored: z.boolean().optional(),
    }),
    response: collectedSchema,
  },
  /**
   * Adds the commit to the repository and moves `branch` from `expected` (absent: it must not exist; a deleted
   * branch is made again). If the user moved it or has it checked out, the next free `-2`, `-3`… is used instead,
   * with a warning. A ref that is already at the commit is success.
   */
  deliver: {
    request: conversationRef.extend({
      repository: repositorySchema,
      commit: commitIdSchema,
      branch: agentBranchSchema,
      expected: commitIdSchema.optional(),
      /** Of the task's own repository. Any other folder must share history with the commit. */
      folder_id: folderId.optional(),
    }),
    response: z.object({ branch: agentBranchSchema, merges_cleanly: z.boolean().optional(), warnings }),
  },
  /** Which of these delivered commits conflict with each other, by index, lower first. One that is gone is in no pair. */
  find_conflicts: {
    request: z.strictObject({
      user: userNameSchema,
      repository: repositorySchema,
      commits: z.array(commitIdSchema).max(MAX_CONFLICT_CHECK_COMMITS),
    }),
    response: z.object({ pairs: z.array(z.tuple([z.int(), z.int()])) }),
  },
  /** How many files of CI configuration are changed by `commit` and its ancestors, less those that the remote has. */
  find_ci_changes: {
    request: z.strictObject({ user: userNameSchema, repository: repositorySchema, commit: commitIdSchema }),
    response: z.object({ files: z.int() }),
  },
  /** What each branch would add to `onto`, with its own commit messages and author. */
  read_branches: {
    request: repositoryRef.extend(mergeCallSchemas.read.request),
    response: mergeCallSchemas.read.response,
  },
  /**
   * Applies contributions in order onto a commit, as one commit each, and leaves out those that conflict and those that
   * need them. It adds only objects to the repository, and at most one branch. With no contributions it only sets that.
   */
  merge_contributions: {
    request: repositoryRef.extend(mergeCallSchemas.merge.request),
    response: mergeCallSchemas.merge.response,
  },
  /** Commits one contribution's merge with `onto`, with conflict markers if need be. Its parents are the tip and `onto`. */
  start_merge: {
    request: repositoryRef.extend(mergeCallSchemas.start.request),
    response: mergeCallSchemas.start.response,
  },
  /** One page of HEAD's commits, with what each changed. */
  read_history: {
    request: repositoryRef.extend(gitHistoryCallSchemas.read.request),
    response: gitHistoryCallSchemas.read.response,
  },
  resolve_evaluation_tasks: {
    request: repositoryRef.extend(gitHistoryCallSchemas.resolve.request),
    response: gitHistoryCallSchemas.resolve.response,
  },
  /** Makes the commit that a check with hidden tests runs on, in the conversation's object store. */
  add_hidden_tests: {
    request: conversationRef.extend({ repository: repositorySchema, ...gitHistoryCallSchemas.addTests.request }),
    response: gitHistoryCallSchemas.addTests.response,
  },
  /** The disk space of the files in the workspace and the agent's session that were made or changed since checkout. */
  measure_growth: {
    request: workspaceRef,
    response: z.object({ bytes: z.number(), volume_full: z.boolean().optional() }),
  },
  /** Resets the run's workspace for a later task or removes it, or with `keep` hands it to the user and says where it is. */
  release_workspace: {
    request: workspaceRef.extend({ keep: z.boolean() }),
    response: z.object({ path: z.string().optional() }),
  },
  /**
   * Deletes an agent branch; a missing one gives no `commit`. Fails as `wrong_state` for one that is checked out,
   * or, without `force`, for one whose work is in none of the user's own branches.
   */
  delete_branch: {
    request: z.strictObject({
      user: userNameSchema,
      repository: repositorySchema,
      branch: agentBranchSchema,
      force: z.boolean(),
      /** In a mirror, where the client has moved the branch to. It is this that must be merged. */
      local_tip: commitIdSchema.optional(),
    }),
    response: z.object({ commit: commitIdSchema.optional() }),
  },
  /** The agent branches that `delete_branch` would delete without `force`, last committed to by `before` (epoch ms). */
  find_merged: {
    request: z.strictObject({ user: userNameSchema, repository: repositorySchema, before: z.number() }),
    response: z.object({ branches: z.array(z.string()) }),
  },
  /** What has become of delivered branches. Those that there was no time for are left out. */
  inspect_branches: {
    request: z.strictObject({
      user: userNameSchema,
      repository: repositorySchema,
      branches: z.array(branchStateQuerySchema).min(1).max(MAX_BRANCH_QUERIES),
    }),
    response: z.object({ branches: z.array(currentBranchStateSchema) }),
  },
  /** Where a run's workspace is on the host, whether or not it was handed to its user. */
  locate_workspace: { request: workspaceRef, response: z.object({ path: z.string().optional() }) },
  /** Whether a workspace that was handed to its user is still there, and whether they have written to it `since`. */
  inspect_kept: {
    request: workspaceRef.extend({ since: z.number() }),
    response: z.object({ present: z.boolean(), edited: z.boolean() }),
  },
  /** Removes the conversation's object store, agent sessions and workspaces, kept ones too. */
  forget_conversation: { request: conversationRef, response: done },
} as const;

/**
 * What the server asks of the launcher: names and ids, never a container's spec. Every call is safe to repeat,
 * also across a restart of either side, and fails as `engine_unavailable` while the engine does not answer.
 */
export const launcherApi = {
  ...sandboxApi,
  ...gitAndWorkspaceApi,
  ...serverContainerApi,
  ...environmentApi,
  ...mirrorApi,
  ...remoteMirrorApi,
  /** For `agentbox backup`, whose lock keeps removals from beginning: answers once those that had begun are over. */
  wait_for_removals: { request: z.strictObject({}), response: done },
  /** For `agentbox doctor`: the engine, the images, the agents and the GPUs. */
  examine_engine: { request: z.strictObject({}), response: diagnosticsSchema },
  /** Removes cache entries that no run uses, least recently used first, until their sizes add up to `bytes`. */
  evict_caches: {
    request: z.strictObject({ bytes: z.number(), dry_run: z.boolean().optional() }),
    response: z.object({ bytes: z.number() }),
  },
  /** Removes the tags that this installation built `before` (epoch ms), and that no installation uses now. */
  collect_images: {
    request: z.strictObject({ before: z.number(), dry_run: z.boolean() }),
    response: z.object({ images: z.array(z.string()) }),
  },
} as const;
export type LauncherApi = typeof launcherApi;

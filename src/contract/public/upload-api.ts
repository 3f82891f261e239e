import { z } from "zod";
import { MIB } from "../../util/units.js";
import { agentBranchSchema, commitIdSchema, objectFormatSchema } from "../identifiers.js";
import {
  branchStateQuerySchema,
  currentBranchStateSchema,
  handleOrBatchIdSchema,
  listedBranchSchema,
  MAX_BRANCH_QUERIES,
} from "./branches.js";

// How a client that is not on the host sends commits and gets branches back. None of this is an MCP tool.

/** A hash that is the same for every clone and worktree of a project, and differs with the object format. */
export const repositoryKeySchema = z.string().regex(/^[0-9a-f]{16,64}$/);

/** The part of a request that names uploaded commits. `repo_path` is then only the client's name for its checkout. */
export const uploadedCommitsSchema = z.strictObject({
  repository: repositoryKeySchema,
  head: commitIdSchema.optional().describe("The checkout's HEAD. Only list_delegations needs none."),
  head_branch: z.string().max(1000).optional().describe("Such as refs/heads/main. Absent if HEAD is detached."),
  base: commitIdSchema.optional().describe("The commit that base_ref, or the branch of run_checks, names."),
  uncommitted: commitIdSchema.optional().describe("For include_uncommitted: the working tree, committed onto head."),
  dirty: z.boolean().optional().describe("The checkout has uncommitted changes that the task does not get."),
  left_out: z.int().nonnegative().optional().describe("How many changed paths are not in uncommitted."),
  branch_tip: commitIdSchema.optional().describe("For a follow-up or a cleanup: where the task's local branch is."),
});
export type UploadedCommits = z.output<typeof uploadedCommitsSchema>;

/** The most bytes of the JSON line that comes before a pack. */
export const MAX_PACK_HEADER_BYTES = 8 * MIB;
export const PACK_MIME = "application/x-agentbox-pack";
export const UPLOAD_ROUTE = "upload_pack";
export const DOWNLOAD_ROUTE = "download_pack";

const refsSchema = (pattern: RegExp): z.ZodType<Record<string, string>, Record<string, string>> =>
  z.record(z.string().max(1000).regex(pattern), commitIdSchema);

/**
 * `POST /v1/upload_pack` takes this as one line of JSON, and then a git pack, which may be thin or left out. Every
 * object that the pack refers to must be in it or in the mirror, except for the parents of `shallow`.
 */
export const uploadHeaderSchema = z.strictObject({
  repository: repositoryKeySchema,
  object_format: objectFormatSchema,
  /** The commits that requests will name: one for each task of a batch, HEAD, and the working tree. */
  commits: z.array(commitIdSchema).min(1).max(1002),
  /** The commits whose parents the client lacks or leaves out. */
  shallow: z.array(commitIdSchema).max(50_000).optional(),
  /** By full name. They replace the mirror's tags. One whose object the mirror lacks is skipped. */
  tags: refsSchema(/^refs\/tags\/./).optional(),
  /** The client's own hash of its refs, which `mirror_state` gives back, so that it need not send the same again. */
  tags_digest: z.string().max(64).optional(),
  /** As `tags`, for the user's own local and remote-tracking branches. Agents' branches are skipped. */
  branches: refsSchema(/^refs\/(heads|remotes)\/./).optional(),
  /** Names the submodule, at any depth, that `commits` are from. A task needs only their files, so they may be `shallow`. */
  submodule: z.string().max(4096).optional(),
});
export type UploadHeader = z.output<typeof uploadHeaderSchema>;

export const uploadResultSchema = z.object({ bytes: z.number(), mirror_bytes: z.number() });
export type UploadResult = z.output<typeof uploadResultSchema>;

const taskBranchSchema = z.object({ branch: agentBranchSchema, commit: commitIdSchema });
export type TaskBranch = z.output<typeof taskBranchSchema>;

/** `POST /v1/download_pack` takes this. It answers with `downloadHeaderSchema` as one line, and then a thin pack. */
export const downloadRequestSchema = z.strictObject({
  handle: z.string().max(200),
  /** Commits that the client has, with their history. Those that the mirror lacks are ignored. */
  have: z.array(commitIdSchema).max(1000).default([]),
});
export type DownloadRequest = z.input<typeof downloadRequestSchema>;

export const downloadHeaderSchema = z.object({
  /** The task's branch, and those of its extra work. If there is none, no pack follows. */
  branches: z.array(taskBranchSchema),
  /** The size of the pack. */
  bytes: z.number(),
});
export type DownloadHeader = z.output<typeof downloadHeaderSchema>;

export const mirrorContentsSchema = z.object({
  commits: z.array(commitIdSchema).describe("The latest commits that were uploaded or delivered, newest first."),
  submodule_commits: z.array(commitIdSchema),
  shallow: z.array(commitIdSchema).describe("Where the mirror's history ends. A client that has more should send it."),
  tags_digest: z.string().optional(),
  trees: z
    .array(commitIdSchema)
    .optional()
    .describe("The folders of the latest upload from a shallow clone, which the next such clone need not send."),
});
export type MirrorContents = z.output<typeof mirrorContentsSchema>;

const mirroredTaskSchema = z.object({
  handle: z.string(),
  repository: repositoryKeySchema.optional().describe("Absent for a task that began from a URL."),
  repo: z.string(),
  running: z.boolean(),
  bases: z.array(commitIdSchema).describe("The commits that the task and its follow-ups began from, newest first."),
  branches: z.array(
    taskBranchSchema.extend({ fetched: commitIdSchema.optional().describe("From the last confirm_fetch.") }),
  ),
});
export type MirroredTask = z.output<typeof mirroredTaskSchema>;

const uploadedBranchesSchema = z.object({
  repo: z.string().describe("The checkout that they began in."),
  repository: repositoryKeySchema,
  queries: z.array(branchStateQuerySchema),
});
export type CheckoutBranchQueries = z.output<typeof uploadedBranchesSchema>;

/** The JSON operations, each served as `POST /v1/<name>`. None of them starts a container. */
export const uploadApi = {
  mirror_state: {
    summary: "Say which commits your mirror of a repository has. The lists are empty if there is no mirror yet.",
    request: z.strictObject({ repository: repositoryKeySchema }),
    response: mirrorContentsSchema.extend({
      max_upload_bytes: z.number(),
      max_file_bytes: z.number().describe("A larger uncommitted file should be left out, as it is on the host."),
    }),
  },
  list_mirrored_tasks: {
    summary: "Give the branches of one of your tasks, or of your tasks in a mirror that have work to fetch.",
    request: z.strictObject({
      handle: z.string().max(200).optional(),
      repository: repositoryKeySchema.optional(),
      all: z.boolean().optional().describe("Also those that were fetched, perhaps by another clone, until cleaned up."),
    }),
    response: z.object({ tasks: z.array(mirroredTaskSchema).describe("A task on a host's repository is left out.") }),
  },
  confirm_fetch: {
    summary: "Record that a task's branches are in your own repository. Until then, gc keeps the task and its mirror.",
    request: z.strictObject({ handle: z.string().max(200), branches: z.array(taskBranchSchema).max(1000) }),
    response: z.object({}),
  },
  list_branch_queries: {
    summary: "Give the branches of your tasks and batches as they were delivered, to look up in your own repository.",
    request: z.strictObject({ ids: z.array(handleOrBatchIdSchema).max(MAX_BRANCH_QUERIES) }),
    response: z.object({ checkouts: z.array(uploadedBranchesSchema) }),
  },
  report_branches: {
    summary: "Say what your own repository has of those branches. Merged and discarded work is logged.",
    request: z.strictObject({ branches: z.array(currentBranchStateSchema).max(MAX_BRANCH_QUERIES) }),
    response: z.object({ branches: z.array(listedBranchSchema) }),
  },
} as const;
export type UploadApi = typeof uploadApi;

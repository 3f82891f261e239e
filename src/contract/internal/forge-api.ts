import { z } from "zod";
import { agentBranchSchema, commitIdSchema, revisionSchema, userNameSchema } from "../identifiers.js";

/** GitHub's limits, in characters. */
export const MAX_FORGE_TITLE_CHARS = 256;
export const MAX_FORGE_BODY_CHARS = 65_536;
/** Gitea keeps 255 characters of a title, and a draft's begins with `WIP: `. */
export const MAX_PULL_REQUEST_TITLE_CHARS = 250;
export const MAX_HUNK_CHARS = 4000;

/** An issue's or a pull request's. */
export const issueOrPullNumberSchema = z.int32().positive();

/** `url` is the repository's git URL. The gateway finds its remote, and checks that `user` may use it. */
const repositoryRef = z.strictObject({ user: userNameSchema, url: z.string().max(2048) });
const branchRef = repositoryRef.extend({ branch: agentBranchSchema });

const commentSchema = z.object({
  /** Unique among a repository's comments and reviews, and the same after an edit. */
  id: z.string(),
  author: z.string(),
  body: z.string(),
  /** By the forge's clock, in epoch milliseconds. */
  created_at: z.number(),
});
export type ForgeComment = z.output<typeof commentSchema>;

/** For the caller, in the gateway's words: whose access the forge would not tell. Their comments count as ignored. */
const warningSchema = z.string().optional();

const issueSchema = z.object({
  number: issueOrPullNumberSchema,
  /** Its web page. */
  url: z.string(),
  state: z.enum(["open", "closed"]),
  title: z.string(),
  body: z.string(),
  author: z.string(),
  /** Anyone who can read a repository can file an issue, and edit it later. */
  author_can_write: z.boolean(),
  labels: z.array(z.string()),
  /** Those of people with write access, oldest first. */
  comments: z.array(commentSchema),
  /** How many comments were left out because their authors have no write access. */
  ignored_comments: z.int(),
  warning: warningSchema,
});
export type ForgeIssue = z.output<typeof issueSchema>;
export type IgnoredComments = Pick<ForgeIssue, "ignored_comments" | "warning">;

const pullRequestSchema = z.object({
  number: issueOrPullNumberSchema,
  /** Its web page. */
  url: z.string(),
  state: z.enum(["open", "closed", "merged"]),
  draft: z.boolean(),
  /** The branch that it would be merged into. */
  base: z.string(),
});
export type ForgePullRequest = z.output<typeof pullRequestSchema>;

const reviewThreadSchema = z.object({
  path: z.string(),
  /** Absent for a comment on a whole file. It counts in the file as the reviewer saw it. */
  line: z.int().positive().optional(),
  /** `old` is a line that the pull request removes. */
  side: z.enum(["old", "new"]),
  /** On GitHub the commit that was reviewed, and on Gitea the one that last changed the line. */
  commit: commitIdSchema.optional(),
  /** The end of the diff that leads up to the line. It may be empty. */
  hunk: z.string(),
  /** Oldest first, and never empty. */
  comments: z.array(commentSchema),
});
export type ForgeReviewThread = z.output<typeof reviewThreadSchema>;

const reviewSummarySchema = commentSchema.extend({ verdict: z.enum(["approved", "changes_requested", "commented"]) });
export type ForgeReviewSummary = z.output<typeof reviewSummarySchema>;

const reviewCommentsSchema = z.object({
  pull_request: pullRequestSchema,
  /** The reviews that have a text of their own, oldest first. */
  reviews: z.array(reviewSummarySchema),
  /** In the order of their first comments. */
  threads: z.array(reviewThreadSchema),
  /** How many open comments and summaries were left out because their authors have no write access. */
  ignored_comments: z.int(),
  warning: warningSchema,
});
export type ForgeReviewComments = z.output<typeof reviewCommentsSchema>;

/**
 * What the server asks of a forge, through the gateway. Every call is safe to repeat, and every text in an answer is
 * untrusted. `remote_unavailable` means that a later try can help, though not before the error's `retryAt`. No other code
 * does: `forge_refused` (the token, a limit, or an answer that makes no sense), `not_found`, `invalid_request`, and the
 * refusals of a URL.
 */
export const forgeApi = {
  /** A missing issue is `not_found`, and a pull request's number is `invalid_request`. */
  read_issue: { request: repositoryRef.extend({ number: issueOrPullNumberSchema }), response: issueSchema },
  /** The branch's open pull request, or else its latest. One from a fork's branch of the same name does not count. */
  find_pull_request: { request: branchRef, response: z.object({ pull_request: pullRequestSchema.optional() }) },
  /**
   * Opens the pushed branch's pull request, or replaces the body of its open one. If the branch has only closed or merged
   * ones, nothing changes: `action` is `none` and `state` says why. The remote must have `push: true`.
   */
  put_pull_request: {
    request: branchRef.extend({
      body: z.string().max(MAX_FORGE_BODY_CHARS),
      /** This and the next two apply only when it is opened, since people may change them afterwards. */
      title: z.string().trim().min(1).max(MAX_PULL_REQUEST_TITLE_CHARS),
      /** A branch's name. The default is the repository's default branch. */
      base: revisionSchema.optional(),
      draft: z.boolean().optional(),
    }),
    response: z.object({ pull_request: pullRequestSchema, action: z.enum(["opened", "updated", "none"]) }),
  },
  /**
   * What people with write access have said in reviews of the branch's pull request, less what is resolved, dismissed
   * or pending. Keep the `id`s to tell later what is new. A branch with no pull request is `not_found`.
   */
  list_review_comments: { request: branchRef, response: reviewCommentsSchema },
} as const;
export type ForgeApi = typeof forgeApi;

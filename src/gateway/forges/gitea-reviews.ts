import { z } from "zod";
import { commitIdSchema } from "../../contract/identifiers.js";
import type { ForgeReviewSummary, ForgeReviewThread } from "../../contract/internal/forge-api.js";
import {
  authorSchema,
  bodyTextSchema,
  commentFieldsSchema,
  hunkSchema,
  idSchema,
  nameSchema,
  timeSchema,
  toComment,
} from "./shared-response-schemas.js";

/** The other states are PENDING and REQUEST_REVIEW. */
const VERDICTS = new Map<string, ForgeReviewSummary["verdict"]>([
  ["APPROVED", "approved"],
  ["REQUEST_CHANGES", "changes_requested"],
  ["COMMENT", "commented"],
]);

export const reviewSchema = z.object({
  id: idSchema,
  user: authorSchema,
  body: bodyTextSchema,
  state: z.string(),
  dismissed: z.boolean(),
  comments_count: z.int(),
  submitted_at: timeSchema,
});
type Review = z.output<typeof reviewSchema>;

export const lineCommentSchema = commentFieldsSchema.extend({
  path: nameSchema,
  /** Lines of the new and the old file, of which one is 0. */
  position: z.int().nonnegative(),
  original_position: z.int().nonnegative(),
  commit_id: commitIdSchema.optional().catch(undefined),
  diff_hunk: hunkSchema,
  resolver: z.object({}).nullish(),
});
type LineComment = z.output<typeof lineCommentSchema>;

/**
 * The reviews whose line comments count. Gitea may also mark a review as dismissed when its author gives a newer verdict,
 * and the comments of such a one stay open.
 */
export function reviewsWhoseCommentsCount(reviews: Review[]): Review[] {
  const submitted = reviews.filter(({ state }) => VERDICTS.has(state));
  const verdicts = submitted.filter(({ state, dismissed }) => state !== "COMMENT" && !dismissed);
  const latest = new Map(verdicts.map(({ user, id }) => [user, id]));
  return submitted.filter(({ dismissed, user, id }) => !dismissed || id < (latest.get(user) ?? 0));
}

export function toSummaries(reviews: Review[]): ForgeReviewSummary[] {
  return reviews.flatMap(({ id, user, body, state, dismissed, submitted_at }) => {
    const verdict = VERDICTS.get(state);
    return verdict && !dismissed ? [{ id: `review-${id}`, author: user, body, created_at: submitted_at, verdict }] : [];
  });
}

function placeOf({ path, position, original_position }: LineComment): string {
  return `${position} ${original_position} ${path}`;
}

/** Resolving marks only the first of a review's comments on a line. Replies join that review. */
function unresolved(comments: LineComment[]): LineComment[] {
  const resolved = new Set(comments.filter(({ resolver }) => resolver).map(placeOf));
  return comments.filter((comment) => !resolved.has(placeOf(comment)));
}

/** Gitea has no threads of its own: its pages show the comments on one line together. */
export function toThreads(commentsByReview: LineComment[][]): ForgeReviewThread[] {
  const threads = new Map<string, ForgeReviewThread>();
  for (const comment of commentsByReview.flatMap(unresolved).sort((a, b) => a.id - b.id)) {
    const { path, position, original_position, commit_id, diff_hunk } = comment;
    const key = `${commit_id} ${placeOf(comment)}`;
    const thread = threads.get(key) ?? {
      path,
      line: position || original_position || undefined,
      side: original_position > 0 ? "old" : "new",
      commit: commit_id,
      hunk: diff_hunk,
      comments: [],
    };
    thread.comments.push(toComment(comment));
    threads.set(key, thread);
  }
  return [...threads.values()];
}

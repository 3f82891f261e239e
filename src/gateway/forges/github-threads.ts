import { z } from "zod";
import { commitIdSchema } from "../../contract/identifiers.js";
import type { ForgeReviewThread } from "../../contract/internal/forge-api.js";
import { objectOrEmpty, objectsInArray } from "../../util/json.js";
import { graphqlUrl } from "./api-address.js";
import { type ApiSession, quoteForgeErrorMessage } from "./api-session.js";
import { NO_AUTHOR } from "./forge-interface.js";
import {
  bodyTextSchema,
  hunkSchema,
  nameSchema,
  type Repository,
  sanitiseAuthorLogin,
  timeSchema,
} from "./shared-response-schemas.js";

// Only GitHub's GraphQL API says whether a thread is resolved.

const COMMENTS_FRAGMENT = `fragment comments on PullRequestReviewCommentConnection {
  pageInfo { hasNextPage endCursor }
  nodes {
    id body createdAt state isMinimized diffHunk
    author { __typename login } originalCommit { oid } pullRequestReview { state }
  }
}`;

const THREADS_QUERY = `query ($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) { reviewThreads(first: 50, after: $after) {
    pageInfo { hasNextPage endCursor }
    nodes { id isResolved path originalLine diffSide subjectType comments(first: 20) { ...comments } }
  } } }
} ${COMMENTS_FRAGMENT}`;

const MORE_COMMENTS_QUERY = `query ($id: ID!, $after: String) {
  node(id: $id) { ... on PullRequestReviewThread { comments(first: 100, after: $after) { ...comments } } }
} ${COMMENTS_FRAGMENT}`;

/** The next page's cursor, if there is a next page. */
const pageInfoSchema = z
  .object({ hasNextPage: z.boolean(), endCursor: nameSchema.nullable() })
  .transform(({ hasNextPage, endCursor }) => (hasNextPage ? endCursor : null));

const commentSchema = z.object({
  id: z.string().max(200),
  body: bodyTextSchema,
  createdAt: timeSchema,
  state: z.string(),
  isMinimized: z.boolean(),
  diffHunk: hunkSchema,
  // An app's login has no `[bot]` here, so it may be the same as a person's.
  author: z
    .object({ __typename: z.string(), login: z.string() })
    .nullable()
    .transform((author) => (author?.__typename === "User" ? sanitiseAuthorLogin(author.login) : NO_AUTHOR)),
  originalCommit: z.object({ oid: commitIdSchema }).nullable(),
  pullRequestReview: z.object({ state: z.string() }).nullable(),
});
type Comment = z.output<typeof commentSchema>;

const commentsSchema = z.object({ pageInfo: pageInfoSchema, nodes: z.array(commentSchema) });

const threadSchema = z.object({
  id: nameSchema,
  isResolved: z.boolean(),
  path: nameSchema,
  originalLine: z.int().nullable(),
  diffSide: z.string(),
  subjectType: z.string(),
  comments: commentsSchema,
});
type Thread = z.output<typeof threadSchema>;

const reviewThreadsSchema = z.object({ pageInfo: pageInfoSchema, nodes: z.array(threadSchema) });
const threadsAnswerSchema = z.object({
  repository: z.object({ pullRequest: z.object({ reviewThreads: reviewThreadsSchema }) }),
});
const moreCommentsAnswerSchema = z.object({ node: z.object({ comments: commentsSchema }) });

async function ask<Data>(api: ApiSession, schema: z.ZodType<Data>, query: string, variables: object): Promise<Data> {
  const answer = await api.send("POST", graphqlUrl(api.root), { query, variables });
  const errors = answer.status === 200 ? objectsInArray(objectOrEmpty(answer.body).errors) : [];
  if (errors.length === 0) return api.read(z.object({ data: schema }), answer).data;
  // A timeout or an internal fault has no type. Nor has a query that the schema refuses, but that has extensions.
  if (errors.every(({ type, extensions }) => !type && !extensions))
    throw api.unavailable("failed to list the review threads");
  throw api.refusal(`refused to list the review threads.${quoteForgeErrorMessage(answer.body)}`);
}

async function allComments(api: ApiSession, { id, comments: first }: Thread): Promise<Comment[]> {
  const pages = [first.nodes];
  for (let after = first.pageInfo; after; ) {
    const { comments } = (await ask(api, moreCommentsAnswerSchema, MORE_COMMENTS_QUERY, { id, after })).node;
    pages.push(comments.nodes);
    after = comments.pageInfo;
  }
  return pages.flat();
}

function isOpen({ state, isMinimized, pullRequestReview }: Comment): boolean {
  return state === "SUBMITTED" && !isMinimized && pullRequestReview?.state !== "DISMISSED";
}

function toThread({ path, originalLine, diffSide, subjectType }: Thread, comments: Comment[]): ForgeReviewThread {
  return {
    path,
    line: subjectType === "LINE" && originalLine && originalLine > 0 ? originalLine : undefined,
    side: diffSide === "LEFT" ? "old" : "new",
    commit: comments[0]?.originalCommit?.oid,
    hunk: comments[0]?.diffHunk ?? "",
    comments: comments
      .filter(isOpen)
      .map(({ id, author, body, createdAt }) => ({ id: `comment-${id}`, author, body, created_at: createdAt })),
  };
}

export async function readOpenThreads(
  api: ApiSession,
  repository: Repository,
  number: number,
): Promise<ForgeReviewThread[]> {
  const threads: ForgeReviewThread[] = [];
  const pull = { owner: repository.owner.login, name: repository.name, number };
  let after: string | null = null;
  do {
    const data: z.output<typeof threadsAnswerSchema> = await ask(api, threadsAnswerSchema, THREADS_QUERY, {
      ...pull,
      after,
    });
    const { nodes, pageInfo } = data.repository.pullRequest.reviewThreads;
    for (const thread of nodes) if (!thread.isResolved) threads.push(toThread(thread, await allComments(api, thread)));
    after = pageInfo;
  } while (after);
  return threads;
}

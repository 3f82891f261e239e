import { z } from "zod";
import { AgentboxError } from "../../contract/errors.js";
import {
  type ForgeComment,
  type ForgePullRequest,
  issueOrPullNumberSchema,
  MAX_FORGE_BODY_CHARS,
  MAX_FORGE_TITLE_CHARS,
  MAX_HUNK_CHARS,
} from "../../contract/internal/forge-api.js";
import type { ApiSession } from "./api-session.js";
import { type IssueFields, NO_AUTHOR } from "./forge-interface.js";

// Gitea's API follows GitHub's, so these schemas read both.

const CUT_NOTE = "\n[The rest was cut.]";

/** Gitea sets no limit, and one long comment must not hide the others. */
export const bodyTextSchema = z
  .string()
  .nullish()
  .transform((given) => {
    const text = (given ?? "").replaceAll("\r\n", "\n");
    if (text.length <= MAX_FORGE_BODY_CHARS) return text;
    return text.slice(0, MAX_FORGE_BODY_CHARS - CUT_NOTE.length).replace(/\p{Surrogate}$/u, "") + CUT_NOTE;
  });

/** A hunk ends at the line that the comment is about, so a long one loses its start. */
export const hunkSchema = z.string().transform((hunk) => {
  if (hunk.length <= MAX_HUNK_CHARS) return hunk;
  const end = hunk.slice(-MAX_HUNK_CHARS);
  return end.slice(end.indexOf("\n") + 1).replace(/^\p{Surrogate}/u, "");
});

export const nameSchema = z.string().max(4096);
export const timeSchema = z.iso.datetime({ offset: true }).transform(Date.parse);
export const idSchema = z.int();
const pageUrlSchema = z.url({ protocol: /^https?$/, normalize: true }).max(2048);

/** A login goes into a request's path, so any that could change the path counts as no one's. */
export function sanitiseAuthorLogin(login: string): string {
  return /^\w[\w.-]{0,99}$/.test(login) ? login : NO_AUTHOR;
}

/** Gitea gives deleted and built-in accounts a negative id. */
export const authorSchema = z
  .object({ id: idSchema, login: z.string() })
  .nullish()
  .transform((user) => (user && user.id > 0 ? sanitiseAuthorLogin(user.login) : NO_AUTHOR));

/** Gitea lists what it imported from another forge under the importer's name. */
const authoredSchema = z.object({ user: authorSchema, original_author: z.string().nullish(), body: bodyTextSchema });

function authorOf({ user, original_author }: z.output<typeof authoredSchema>): string {
  return original_author ? NO_AUTHOR : user;
}

export const issueSchema = authoredSchema
  .extend({
    number: issueOrPullNumberSchema,
    html_url: pageUrlSchema,
    state: z.enum(["open", "closed"]),
    title: z.string().max(4 * MAX_FORGE_TITLE_CHARS),
    labels: z
      .array(z.union([nameSchema, z.object({ name: nameSchema.default("") }).transform(({ name }) => name)]))
      .nullish(),
    pull_request: z.object({}).nullish(),
  })
  .transform(
    (issue): IssueFields => ({
      number: issue.number,
      url: issue.html_url,
      state: issue.state,
      title: issue.title,
      body: issue.body,
      author: authorOf(issue),
      labels: (issue.labels ?? []).filter(Boolean).slice(0, 100),
      isPullRequest: Boolean(issue.pull_request),
    }),
  );

export const commentFieldsSchema = authoredSchema.extend({ id: idSchema, created_at: timeSchema });

export function toComment(comment: z.output<typeof commentFieldsSchema>): ForgeComment {
  return { id: `comment-${comment.id}`, author: authorOf(comment), body: comment.body, created_at: comment.created_at };
}

/** A deleted fork has no `repo`. */
const endSchema = z.object({
  ref: nameSchema,
  label: nameSchema.nullish(),
  repo: z.object({ id: idSchema }).nullish(),
});

export const rawPullRequestSchema = z.object({
  number: issueOrPullNumberSchema,
  html_url: pageUrlSchema,
  state: z.enum(["open", "closed"]),
  draft: z.boolean().default(false),
  merged_at: z.string().nullish(),
  head: endSchema,
  base: endSchema,
});
export type RawPullRequest = z.output<typeof rawPullRequestSchema>;

export function toPullRequest({ number, html_url, state, merged_at, draft, base }: RawPullRequest): ForgePullRequest {
  return { number, url: html_url, state: merged_at ? "merged" : state, draft, base: base.ref };
}

export const canWriteSchema = z
  .object({ permission: z.string() })
  .transform(({ permission }) => allowsWriting(permission));

export function allowsWriting(permission: string | undefined): boolean {
  return permission === "write" || permission === "admin" || permission === "owner";
}

const repositorySchema = z.object({
  id: idSchema,
  html_url: pageUrlSchema,
  owner: z.object({ login: nameSchema }),
  name: nameSchema,
  default_branch: nameSchema,
});

export type Repository = z.output<typeof repositorySchema> & {
  /** Below the API's root. */
  path: string;
};

/** Every call begins with this, so that a later 404 is known not to be about the repository. */
export async function readRepository(api: ApiSession, path: string, url: string): Promise<Repository> {
  const found = await api.find(repositorySchema, path);
  if (found) return { ...found, path };
  const sentence = `The forge's API at ${api.root} does not have ${url}, or the remote's token may not see it.`;
  throw new AgentboxError("not_found", sentence);
}

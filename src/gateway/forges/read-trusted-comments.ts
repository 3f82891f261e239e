import { AgentboxError } from "../../contract/errors.js";
import type {
  ForgeComment,
  ForgeIssue,
  ForgePullRequest,
  ForgeReviewComments,
  IgnoredComments,
} from "../../contract/internal/forge-api.js";
import { type Forge, NO_AUTHOR, type WriteAccess } from "./forge-interface.js";

const MAX_NAMED_AUTHORS = 10;

/** Keeps what people with write access wrote, and counts the rest. It asks the forge once for each author. */
class WriterFilter {
  readonly #forge: Forge;
  readonly #access = new Map<string, WriteAccess>([[NO_AUTHOR, "no"]]);
  #ignored = 0;

  constructor(forge: Forge) {
    this.#forge = forge;
  }

  async canWrite(author: string): Promise<boolean> {
    const access = this.#access.get(author) ?? (await this.#forge.writeAccess(author));
    this.#access.set(author, access);
    return access === "yes";
  }

  /** Oldest first. */
  async keep<Comment extends ForgeComment>(comments: Comment[]): Promise<Comment[]> {
    const kept: Comment[] = [];
    for (const comment of comments.filter(({ body }) => body.trim())) {
      if (await this.canWrite(comment.author)) kept.push(comment);
      else this.#ignored++;
    }
    return kept.sort((a, b) => a.created_at - b.created_at);
  }

  leftOut(): IgnoredComments {
    const unknown = [...this.#access].filter(([, access]) => access === "unknown").map(([author]) => author);
    if (unknown.length === 0) return { ignored_comments: this.#ignored };
    const names =
      unknown.slice(0, MAX_NAMED_AUTHORS).join(", ") + (unknown.length > MAX_NAMED_AUTHORS ? " and others" : "");
    const warning = `The forge does not tell the remote's token whether ${names} can write, so no comment of theirs was used; make the token's account an admin of the repository and a member of the teams that can write, and add the scope read:organization.`;
    return { ignored_comments: this.#ignored, warning };
  }
}

/** `url` names the repository in messages. */
export async function readIssue(forge: Forge, url: string, number: number): Promise<ForgeIssue> {
  const found = await forge.issue(number);
  if (!found)
    throw new AgentboxError("not_found", `${url} has no issue ${number}, or the remote's token may not read it.`);
  const { isPullRequest, ...issue } = found;
  if (isPullRequest) {
    throw new AgentboxError("invalid_request", `Number ${number} of ${url} is a pull request; give an issue's number.`);
  }
  const writers = new WriterFilter(forge);
  const comments = await writers.keep(await forge.issueComments(number));
  return { ...issue, author_can_write: await writers.canWrite(issue.author), comments, ...writers.leftOut() };
}

export async function listReviewComments(forge: Forge, pull_request: ForgePullRequest): Promise<ForgeReviewComments> {
  const open = await forge.openReviews(pull_request.number);
  const writers = new WriterFilter(forge);
  const reviews = await writers.keep(open.reviews);
  const threads = [];
  for (const thread of open.threads) {
    const comments = await writers.keep(thread.comments);
    if (comments.length > 0) threads.push({ ...thread, comments });
  }
  threads.sort((a, b) => (a.comments[0]?.created_at ?? 0) - (b.comments[0]?.created_at ?? 0));
  return { pull_request, reviews, threads, ...writers.leftOut() };
}

import { z } from "zod";
import type { ForgeComment, ForgePullRequest, ForgeReviewSummary } from "../../contract/internal/forge-api.js";
import type { ApiSession } from "./api-session.js";
import type { Forge, IssueFields, NewPullRequest, OpenReviews, WriteAccess } from "./forge-interface.js";
import { readOpenThreads } from "./github-threads.js";
import {
  authorSchema,
  bodyTextSchema,
  canWriteSchema,
  commentFieldsSchema,
  idSchema,
  issueSchema,
  type Repository,
  rawPullRequestSchema,
  timeSchema,
  toComment,
  toPullRequest,
} from "./shared-response-schemas.js";

export const GITHUB_HEADERS = { accept: "application/vnd.github+json", "x-github-api-version": "2022-11-28" };

/** The other states are PENDING and DISMISSED. */
const VERDICTS = new Map<string, ForgeReviewSummary["verdict"]>([
  ["APPROVED", "approved"],
  ["CHANGES_REQUESTED", "changes_requested"],
  ["COMMENTED", "commented"],
]);

const reviewSchema = z.object({
  id: idSchema,
  user: authorSchema,
  body: bodyTextSchema,
  state: z.string(),
  submitted_at: timeSchema.nullish(),
});

/** github.com, GitHub Enterprise Cloud and GitHub Enterprise Server. */
export class GitHub implements Forge {
  readonly defaultBranch: string;
  readonly #api: ApiSession;
  readonly #repository: Repository;

  constructor(api: ApiSession, repository: Repository) {
    this.defaultBranch = repository.default_branch;
    this.#api = api;
    this.#repository = repository;
  }

  issue(number: number): Promise<IssueFields | undefined> {
    return this.#api.find(issueSchema, `${this.#repository.path}/issues/${number}`);
  }

  async issueComments(number: number): Promise<ForgeComment[]> {
    return (await this.#list(commentFieldsSchema, `issues/${number}/comments`)).map(toComment);
  }

  /** A comment's `author_association` would not do: a member or a collaborator may have only read access. */
  async writeAccess(login: string): Promise<WriteAccess> {
    const path = `${this.#repository.path}/collaborators/${login}/permission`;
    return (await this.#api.find(canWriteSchema, path)) ? "yes" : "no";
  }

  async pullRequestsOf(branch: string): Promise<ForgePullRequest[]> {
    const { id, owner } = this.#repository;
    const pulls = await this.#list(rawPullRequestSchema, "pulls", { state: "all", head: `${owner.login}:${branch}` });
    // The same owner may have a fork, and GitHub ignores a filter that it cannot read.
    return pulls.filter(({ head }) => head.repo?.id === id && head.ref === branch).map(toPullRequest);
  }

  async openPullRequest({ branch, ...fields }: NewPullRequest): Promise<ForgePullRequest> {
    const answer = await this.#api.send("POST", `${this.#repository.path}/pulls`, { head: branch, ...fields });
    return toPullRequest(this.#api.read(rawPullRequestSchema, answer));
  }

  async setPullRequestBody(number: number, body: string): Promise<ForgePullRequest> {
    const answer = await this.#api.send("PATCH", `${this.#repository.path}/pulls/${number}`, { body });
    return toPullRequest(this.#api.read(rawPullRequestSchema, answer));
  }

  async openReviews(number: number): Promise<OpenReviews> {
    const all = await this.#list(reviewSchema, `pulls/${number}/reviews`);
    const reviews = all.flatMap(({ id, user, body, state, submitted_at }) => {
      const verdict = VERDICTS.get(state);
      return verdict && submitted_at
        ? [{ id: `review-${id}`, author: user, body, created_at: submitted_at, verdict }]
        : [];
    });
    return { reviews, threads: await readOpenThreads(this.#api, this.#repository, number) };
  }

  async #list<Item extends z.ZodType>(item: Item, path: string, query = {}): Promise<z.output<Item>[]> {
    const pages: z.output<Item>[][] = [];
    let next: string | undefined =
      `${this.#repository.path}/${path}?${new URLSearchParams({ ...query, per_page: "100" })}`;
    while (next) {
      const answer = await this.#api.send("GET", next);
      pages.push(this.#api.read(z.array(item), answer));
      next = /<([^<>]+)>\s*;\s*rel="next"/.exec(String(answer.headers.link))?.[1];
    }
    return pages.flat();
  }
}

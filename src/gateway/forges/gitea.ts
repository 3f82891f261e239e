import { z } from "zod";
import type { ForgeComment, ForgePullRequest } from "../../contract/internal/forge-api.js";
import type { ApiSession } from "./api-session.js";
import type { Forge, IssueFields, NewPullRequest, OpenReviews, WriteAccess } from "./forge-interface.js";
import { GiteaWriteAccessChecker } from "./gitea-access.js";
import { lineCommentSchema, reviewSchema, reviewsWhoseCommentsCount, toSummaries, toThreads } from "./gitea-reviews.js";
import {
  commentFieldsSchema,
  issueSchema,
  type RawPullRequest,
  type Repository,
  rawPullRequestSchema,
  toComment,
  toPullRequest,
} from "./shared-response-schemas.js";

export const GITEA_HEADERS = { accept: "application/json" };

/** Gitea cannot list pull requests by their branch, so this many of the most recently changed are searched. */
const SEARCHED = { open: 1000, closed: 100 };

/** Gitea and Forgejo. */
export class Gitea implements Forge {
  readonly defaultBranch: string;
  readonly #api: ApiSession;
  readonly #repository: Repository;
  readonly #access: GiteaWriteAccessChecker;

  constructor(api: ApiSession, repository: Repository) {
    this.defaultBranch = repository.default_branch;
    this.#api = api;
    this.#repository = repository;
    this.#access = new GiteaWriteAccessChecker(api, repository);
  }

  issue(number: number): Promise<IssueFields | undefined> {
    return this.#api.find(issueSchema, `${this.#repository.path}/issues/${number}`);
  }

  /** This list has no pages. */
  async issueComments(number: number): Promise<ForgeComment[]> {
    const path = `${this.#repository.path}/issues/${number}/comments`;
    return (await this.#api.get(z.array(commentFieldsSchema), path)).map(toComment);
  }

  writeAccess(login: string): Promise<WriteAccess> {
    return this.#access.of(login);
  }

  async pullRequestsOf(branch: string, likelyBase: string): Promise<ForgePullRequest[]> {
    const { id, path } = this.#repository;
    // `label` keeps the branch's name after the branch is deleted, which `ref` does not.
    const ours = (pulls: RawPullRequest[]): ForgePullRequest[] =>
      pulls.filter(({ head }) => head.repo?.id === id && head.label === branch).map(toPullRequest);
    const search = async (state: "open" | "closed"): Promise<ForgePullRequest[]> =>
      ours(await this.#list(rawPullRequestSchema, "pulls", { state, sort: "recentupdate" }, SEARCHED[state]));

    // This finds one of any age, but only one, and not after its base was changed.
    const direct = await this.#api.find(
      rawPullRequestSchema,
      `${path}/pulls/${encodeURIComponent(likelyBase)}/${branch}`,
    );
    const found = ours(direct ? [direct] : []);
    if (found[0]?.state === "open") return found;
    const open = await search("open");
    return open.length > 0 ? open : [...found, ...(await search("closed"))];
  }

  async openPullRequest({ branch, base, title, body, draft }: NewPullRequest): Promise<ForgePullRequest> {
    const fields = { head: branch, base, title: draft ? `WIP: ${title}` : title, body };
    const answer = await this.#api.send("POST", `${this.#repository.path}/pulls`, fields);
    if (answer.status !== 404) return toPullRequest(this.#api.read(rawPullRequestSchema, answer));
    throw this.#api.refusal(`has no branch ${branch} or no branch ${base}, or the repository's pull requests are off.`);
  }

  async setPullRequestBody(number: number, body: string): Promise<ForgePullRequest> {
    const answer = await this.#api.send("PATCH", `${this.#repository.path}/pulls/${number}`, { body });
    return toPullRequest(this.#api.read(rawPullRequestSchema, answer));
  }

  async openReviews(number: number): Promise<OpenReviews> {
    const reviews = reviewsWhoseCommentsCount(await this.#list(reviewSchema, `pulls/${number}/reviews`));
    const comments = [];
    for (const { id } of reviews.filter(({ comments_count }) => comments_count > 0)) {
      const path = `${this.#repository.path}/pulls/${number}/reviews/${id}/comments`;
      comments.push(await this.#api.get(z.array(lineCommentSchema), path));
    }
    return { reviews: toSummaries(reviews), threads: toThreads(comments) };
  }

  /** Counts pages, because some lists have no `Link` header, and a server may give fewer to a page than it was asked. */
  async #list<Item extends z.ZodType>(
    item: Item,
    path: string,
    query = {},
    most = Infinity,
  ): Promise<z.output<Item>[]> {
    let items: z.output<Item>[] = [];
    for (let page = 1; ; page++) {
      const search = new URLSearchParams({ ...query, limit: "50", page: String(page) });
      const answer = await this.#api.send("GET", `${this.#repository.path}/${path}?${search}`);
      const more = this.#api.read(z.array(item), answer);
      items = items.concat(more);
      const total = Number(answer.headers["x-total-count"]) || Infinity;
      if (more.length === 0 || items.length >= Math.min(total, most)) return items;
    }
  }
}

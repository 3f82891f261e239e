import { assertMayPush, findRemoteRepository, type RemoteRepository } from "../../config/remotes.js";
import type { Config } from "../../config/schema.js";
import { AgentboxError } from "../../contract/errors.js";
import { parseGitUrl } from "../../contract/git-url.js";
import type { ForgeApi, ForgeIssue, ForgeReviewComments } from "../../contract/internal/forge-api.js";
import type { RpcHandlers } from "../../rpc/server.js";
import { KeyedMutex } from "../../util/keyed-mutex.js";
import { OutboundClient } from "../proxy/outbound-client.js";
import { readRemoteLogin } from "../remotes/remote-login.js";
import { apiAddress } from "./api-address.js";
import { ApiSession } from "./api-session.js";
import type { Forge } from "./forge-interface.js";
import { GITEA_HEADERS, Gitea } from "./gitea.js";
import { GITHUB_HEADERS, GitHub } from "./github.js";
import { findPullRequest, openOrUpdatePullRequest, type PutPullRequestResult } from "./pull-requests.js";
import { listReviewComments, readIssue } from "./read-trusted-comments.js";
import { readRepository } from "./shared-response-schemas.js";

const CLIENTS = {
  github: { Client: GitHub, headers: GITHUB_HEADERS },
  gitea: { Client: Gitea, headers: GITEA_HEADERS },
  forgejo: { Client: Gitea, headers: GITEA_HEADERS },
};

/** The API knows only a URL's last two segments, so PREFIX/OWNER/NAME could otherwise name anyone's repository. */
function checkSameRepository({ remote, url, segments }: RemoteRepository, page: string): void {
  if (!remote.api_url || remote.forge === "github") return;
  const found = parseGitUrl(page);
  if ("segments" in found && found.segments.join("/").toLowerCase() === segments.join("/").toLowerCase()) return;
  throw new AgentboxError("repository_refused", `${url} does not have the path that the forge gives that repository.`);
}

function assertMayOpenPullRequest(repository: RemoteRepository, branch: string): void {
  assertMayPush(repository);
  if (!branch.startsWith("agent/")) {
    throw new AgentboxError(
      "forbidden",
      `Only a branch under agent/ can have a pull request, and ${branch} is not one.`,
    );
  }
}

export function forgeRpcHandlers(config: Config): RpcHandlers<ForgeApi> {
  const limitedUntil = new Map<string, number>();
  const branches = new KeyedMutex();

  async function withForge<T>(
    repository: RemoteRepository,
    signal: AbortSignal,
    work: (forge: Forge) => Promise<T>,
  ): Promise<T> {
    const { name, remote, url } = repository;
    if (!remote.forge) {
      const sentence = `The remote ${name} has no issues or pull requests; an admin can set remotes.${name}.forge.`;
      throw new AgentboxError("invalid_request", sentence);
    }
    const { Client, headers } = CLIENTS[remote.forge];
    const { root, repository: path } = apiAddress(repository);
    const login = readRemoteLogin(name, remote);
    const client = new OutboundClient(config.setup.ca_bundle);
    try {
      const api = new ApiSession({ remote: name, root, login, headers, client, limitedUntil, signal });
      const found = await readRepository(api, path, url);
      checkSameRepository(repository, found.html_url);
      return await work(new Client(api, found));
    } finally {
      client.close();
    }
  }

  return {
    read_issue: ({ user, url, number }, { signal }): Promise<ForgeIssue> => {
      const repository = findRemoteRepository(config, user, url);
      return withForge(repository, signal, (forge) => readIssue(forge, repository.url, number));
    },
    find_pull_request: ({ user, url, branch }, { signal }) =>
      withForge(findRemoteRepository(config, user, url), signal, async (forge) => ({
        pull_request: await findPullRequest(forge, branch),
      })),
    put_pull_request: ({ user, url, base, draft = false, ...fields }, { signal }): Promise<PutPullRequestResult> => {
      const repository = findRemoteRepository(config, user, url);
      assertMayOpenPullRequest(repository, fields.branch);
      const put = (forge: Forge): Promise<PutPullRequestResult> =>
        openOrUpdatePullRequest(forge, { ...fields, draft, base: base ?? forge.defaultBranch });
      return branches.run(`${repository.url} ${fields.branch}`, () => withForge(repository, signal, put));
    },
    list_review_comments: ({ user, url, branch }, { signal }): Promise<ForgeReviewComments> => {
      const repository = findRemoteRepository(config, user, url);
      return withForge(repository, signal, async (forge) => {
        const found = await findPullRequest(forge, branch);
        if (!found)
          throw new AgentboxError("not_found", `The branch ${branch} has no pull request in ${repository.url}.`);
        return listReviewComments(forge, found);
      });
    },
  };
}

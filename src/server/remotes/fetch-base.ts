import { findRemoteRepository } from "../../config/remotes.js";
import type { Config } from "../../config/schema.js";
import { AgentboxError, hasCode } from "../../contract/errors.js";
import { commitIdSchema } from "../../contract/identifiers.js";
import type { Submodule } from "../../contract/internal/git-remote-api.js";
import type { Warning } from "../../contract/public/results.js";
import { mirrorRefForUrl, type RemoteDeps, withGitProxy } from "./git-proxy.js";
import { resolveSubmoduleUrl } from "./submodule-urls.js";

/** How deep submodules are followed into submodules. */
const MAX_DEPTH = 4;
const MAX_WARNINGS = 3;

export interface FetchedBase {
  /** Absent if the remote has no such revision. */
  commit: string | undefined;
  submoduleUrls: string[];
  warnings: Warning[];
}

/** The commits that the mirror lacks, by the URL of their repository. */
function groupMissingCommits(submodules: Submodule[], topUrl: string): Map<string | undefined, string[]> {
  const urls: (string | undefined)[] = [];
  const missing = new Map<string | undefined, string[]>();
  for (const { commit, url: given, parent, present } of submodules) {
    const parentUrl = parent === undefined ? topUrl : urls[parent];
    const url = given && parentUrl && resolveSubmoduleUrl(given, parentUrl);
    urls.push(url);
    if (!present) missing.set(url, [...(missing.get(url) ?? []), commit]);
  }
  return missing;
}

/** Fetches what a base needs beyond the remote's branches and tags: a commit that none of them has, and submodules. */
export async function fetchBase(
  deps: RemoteDeps & { config: Config },
  user: string,
  url: string,
  ref: string,
): Promise<FetchedBase> {
  const { launcher, config } = deps;
  const mirror = mirrorRefForUrl(user, url);
  const fetchCommits = (commits: string[], submodule_url?: string): Promise<unknown> =>
    withGitProxy(deps, { user, url: submodule_url ?? url, mode: "fetch" }, (proxy) =>
      launcher("fetch_commits", { ...mirror, proxy, commits, submodule_url }),
    );
  let found = await launcher("find_submodules", { ...mirror, ref });
  if (!found.commit && commitIdSchema.safeParse(ref.toLowerCase()).success) {
    await fetchCommits([ref.toLowerCase()]).catch((cause) => {
      if (!hasCode(cause, "repository_refused", "repository")) throw cause;
      throw new AgentboxError("repository_refused", `${url} has no commit ${ref}; check the id, or push it.`, {
        cause,
      });
    });
    found = await launcher("find_submodules", { ...mirror, ref });
  }

  const submoduleUrls = new Set<string>();
  const problems = new Map<string | undefined, string>();
  for (let depth = 0; depth < MAX_DEPTH && found.commit; depth++) {
    let hasFetched = false;
    for (const [from, commits] of groupMissingCommits(found.submodules, url)) {
      if (problems.has(from)) continue;
      if (!from) {
        problems.set(
          from,
          "It has no usable URL in the .gitmodules of the base, or for an agent's commit of the default branch.",
        );
        continue;
      }
      try {
        const { url: source } = findRemoteRepository(config, user, from);
        await fetchCommits(commits, source);
        submoduleUrls.add(source);
        hasFetched = true;
      } catch (error) {
        const ofSubmodule = [
          "repository_refused",
          "repository",
          "remote_unavailable",
          "too_large",
          "invalid_config",
        ] as const;
        if (!hasCode(error, ...ofSubmodule)) throw error;
        problems.set(from, error.message);
      }
    }
    if (!hasFetched) break;
    found = await launcher("find_submodules", { ...mirror, ref: found.commit });
  }
  const warnings = [...problems.values()]
    .slice(0, MAX_WARNINGS)
    .map((cause) => ({ code: "submodule_not_fetched", message: `A submodule was not fetched. ${cause}` }));
  return { commit: found.commit, submoduleUrls: [...submoduleUrls], warnings };
}

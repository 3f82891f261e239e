import { findRemoteRepository } from "../../config/remotes.js";
import type { Config } from "../../config/schema.js";
import { AgentboxError } from "../../contract/errors.js";
import type { LauncherApi } from "../../contract/internal/launcher-api.js";
import { type Mirror, urlMirrorId } from "../../contract/internal/mirror-api.js";
import type { ResponseOf } from "../../contract/public/operation-types.js";
import type { Warning } from "../../contract/public/results.js";
import { KeyedMutex } from "../../util/keyed-mutex.js";
import type { Conversation } from "../store/records.js";
import { type FetchedBase, fetchBase } from "./fetch-base.js";
import { mirrorRefForUrl, type RemoteDeps, withGitProxy } from "./git-proxy.js";

/** Revisions that the mirror's branches and tags may not answer for. */
const NEEDS_LOOK_UP = /^(agent(\/.*)?|[0-9a-f]{40}|[0-9a-f]{64})$/i;

/** A mirror that is up to date. */
export interface FetchedMirror {
  mirror: Mirror;
  /** What to resolve in the mirror in place of the revision that was asked for. */
  ref: string | undefined;
  defaultBranch: string | undefined;
  warnings: Warning[];
}

/** How a push of a task's branch ended. */
export interface PushedBranch {
  /** The commit that the remote's branch is at now. */
  commit: string;
  /** False if the remote had the task's commits already. */
  updated: boolean;
}

type FetchCall = { user: string; calledAt: number };

interface SharedFetch {
  startedAt: number;
  result: ResponseOf<LauncherApi["fetch_remote"]>;
  bases: Map<string, Promise<FetchedBase>>;
}

/** The mirror of a URL that this user may use. It fetches nothing. */
export function resolveAllowedUrlMirror(config: Config, user: string, given: string): Mirror {
  const { url } = findRemoteRepository(config, user, given);
  return { id: urlMirrorId(url), source: "url", name: url };
}

function divergedWarning(branch: string): Warning {
  const message = `${branch} has commits that were never pushed, and the remote's has others that cannot be merged with them. The work went on without the remote's, and cannot be pushed; to build on those, start a task with base_ref origin/${branch}.`;
  return { code: "branch_diverged", message };
}

/** What the server can do with a repository that is named by a URL. */
export class RemoteOperations {
  readonly #deps: RemoteDeps & { config: Config };
  readonly #mutex = new KeyedMutex();
  /** By user and URL. */
  readonly #latest = new Map<string, SharedFetch>();

  constructor(deps: RemoteDeps & { config: Config }) {
    this.#deps = deps;
  }

  /** Brings the branches and tags of the user's mirror up to date. A fetch serves every call made before it began. */
  async refresh({ user, calledAt }: FetchCall, url: string): Promise<void> {
    await this.#fetchSince(calledAt, user, resolveAllowedUrlMirror(this.#deps.config, user, url).name);
  }

  /**
   * As `refresh`, and also fetches all else that `ref` needs. `continues` is the branch of a task that a follow-up
   * goes on from.
   */
  async fetch(
    { user, calledAt }: FetchCall,
    givenUrl: string,
    { ref, continues }: { ref?: string | undefined; continues?: string } = {},
  ): Promise<FetchedMirror> {
    const mirror = resolveAllowedUrlMirror(this.#deps.config, user, givenUrl);
    const { result, bases } = await this.#fetchSince(calledAt, user, mirror.name, continues);
    const wanted = continues ?? ref ?? "HEAD";
    if (!bases.has(wanted) && (result.has_submodules || NEEDS_LOOK_UP.test(ref ?? ""))) {
      bases.set(wanted, fetchBase(this.#deps, user, mirror.name, wanted));
    }
    const base = await bases.get(wanted);
    // Another base may have brought submodules into the mirror since the fetch.
    const others = await Promise.allSettled(bases.values());
    const added = others.flatMap((other) => (other.status === "fulfilled" ? other.value.submoduleUrls : []));
    const submodule_urls = [...new Set([...result.submodule_urls, ...added])];
    return {
      mirror: { ...mirror, ...(submodule_urls.length > 0 && { submodule_urls }) },
      ref: ref && (base?.commit ?? ref),
      defaultBranch: result.default_branch,
      warnings: [...(base?.warnings ?? []), ...(continues && result.diverged ? [divergedWarning(continues)] : [])],
    };
  }

  /**
   * Pushes `commit`, or else the tip, to an `agent/…` branch. It is safe to repeat, and overwrites nothing but
   * `replaces`, an earlier push of our own, if the remote's branch is still exactly there. It fails as
   * `forbidden` without `push: true`, as `remote_unavailable` if trying later may help, and else as `repository_refused`.
   */
  async push(
    task: Pick<Conversation, "user" | "repository">,
    branch: string,
    commit?: string,
    replaces?: string,
  ): Promise<PushedBranch> {
    const { user, repository } = task;
    if (repository.mirror?.source !== "url") throw new AgentboxError("invalid_request", "A push needs repo_url.");
    const { id, name: url } = repository.mirror;
    const pushOnce = (tip: string | undefined): Promise<ResponseOf<LauncherApi["push_remote"]>> =>
      withGitProxy(this.#deps, { user, url, mode: "push" }, (proxy) =>
        this.#deps.launcher("push_remote", { user, id, proxy, branch, commit: tip, replaces }),
      );
    let outcome = await pushOnce(commit);
    if (outcome.status === "blocked") {
      // The other commits may be on top of an earlier push of this one.
      await this.#fetchSince(Number.POSITIVE_INFINITY, user, url);
      outcome = await pushOnce(outcome.commit);
    }
    if (outcome.status !== "blocked") return { commit: outcome.commit, updated: outcome.status === "pushed" };
    const sentence = `Someone else has pushed to ${branch} at ${url}, and agentbox never overwrites that; continue the task, which merges their commits first.`;
    throw new AgentboxError("repository_refused", sentence);
  }

  #fetchSince(since: number, user: string, url: string, merge_into?: string): Promise<SharedFetch> {
    const key = `${user} ${url}`;
    return this.#mutex.run(key, async () => {
      const latest = this.#latest.get(key);
      if (latest && latest.startedAt >= since && !merge_into) return latest;
      const startedAt = Date.now();
      const result = await withGitProxy(this.#deps, { user, url, mode: "fetch" }, (proxy) =>
        this.#deps.launcher("fetch_remote", { ...mirrorRefForUrl(user, url), proxy, merge_into }),
      );
      const fetched = { startedAt, result, bases: new Map() };
      this.#latest.set(key, fetched);
      return fetched;
    });
  }
}

import { addAbortListener } from "node:events";
import { type AgentboxError, toAgentboxError } from "../../contract/errors.js";
import { type ForgePullRequest, MAX_PULL_REQUEST_TITLE_CHARS } from "../../contract/internal/forge-api.js";
import type { ResolvedRepository } from "../../contract/internal/launcher-api.js";
import { repositoryName } from "../../contract/internal/mirror-api.js";
import type { RemoteOperations } from "../remotes/remote-operations.js";
import type { GatewayClient, LauncherClient } from "../rpc-clients.js";
import { toForgeSafeLine } from "./forge-safe-text.js";

export interface PublishDeps {
  launcher: LauncherClient;
  gateway: GatewayClient;
  remotes: RemoteOperations;
  /** Runs one step, and may repeat it. Without it, each step is tried once. */
  runStep?<T>(step: () => Promise<T>): Promise<T>;
  shutdown?: AbortSignal | undefined;
}

/** An `agent/…` branch in a user's mirror of a URL. */
export interface MirrorBranch {
  user: string;
  repository: ResolvedRepository;
  branch: string;
}

export interface PullRequestText {
  /** It may be untrusted. The body is sent as it is. */
  title: string;
  body: string;
  /** The default is the repository's default branch. */
  base?: string | undefined;
  draft?: boolean | undefined;
}

export type BranchPublishOutcome =
  | { status: "published"; pullRequest?: ForgePullRequest }
  | { status: "held"; ciFiles: number }
  | { status: "failed"; pushed: boolean; error: AgentboxError };

export const runWithoutRetry = <T>(step: () => Promise<T>): Promise<T> => step();

/** Opens the pushed branch's pull request, or replaces its body. One that is closed or merged stays as it is. */
export async function openOrUpdateBranchPullRequest(
  { gateway, runStep = runWithoutRetry, shutdown }: PublishDeps,
  { user, repository, branch }: MirrorBranch,
  text: PullRequestText,
): Promise<ForgePullRequest> {
  const title = toForgeSafeLine(text.title, MAX_PULL_REQUEST_TITLE_CHARS / 2) || branch;
  const request = { ...text, title, user, url: repositoryName(repository), branch };
  return (await runStep(() => gateway("put_pull_request", request, shutdown))).pull_request;
}

export function toPublishError({ shutdown }: PublishDeps, error: unknown): AgentboxError {
  shutdown?.throwIfAborted();
  return toAgentboxError(error);
}

/** A transfer can take many minutes. The next server repeats it, so one that is stopping does not wait. */
function untilShutdown<T>({ shutdown }: PublishDeps, transfer: Promise<T>): Promise<T> {
  if (!shutdown) return transfer;
  return new Promise((resolve, reject) => {
    const listener = addAbortListener(shutdown, () => reject(shutdown.reason));
    transfer.then(resolve, reject).finally(() => listener[Symbol.dispose]());
  });
}

async function countUnpushedCiFiles(
  { launcher, remotes, shutdown }: PublishDeps,
  { user, repository, commit }: MirrorBranch & { commit: string },
): Promise<number> {
  const count = async (): Promise<number> =>
    (await launcher("find_ci_changes", { user, repository, commit }, shutdown)).files;
  if ((await count()) === 0) return 0;
  // A person may have reviewed and pushed those commits since the last fetch.
  await remotes.fetch({ user, calledAt: Date.now() }, repositoryName(repository));
  return count();
}

/**
 * Pushes `commit` to a branch, unless that would change CI configuration, and with `text` gives it a pull
 * request. It knows nothing of tasks, and is safe to repeat.
 */
export async function publishBranch(
  deps: PublishDeps,
  target: MirrorBranch & { commit: string; replaces?: string | undefined },
  text?: PullRequestText,
): Promise<BranchPublishOutcome> {
  const { remotes, runStep = runWithoutRetry } = deps;
  const { user, repository, branch, commit, replaces } = target;
  let pushed = false;
  try {
    const ciFiles = await runStep(() => untilShutdown(deps, countUnpushedCiFiles(deps, target)));
    if (ciFiles > 0) return { status: "held", ciFiles };
    await runStep(() => untilShutdown(deps, remotes.push({ user, repository }, branch, commit, replaces)));
    pushed = true;
    return {
      status: "published",
      ...(text && { pullRequest: await openOrUpdateBranchPullRequest(deps, target, text) }),
    };
  } catch (error) {
    return { status: "failed", pushed, error: toPublishError(deps, error) };
  }
}

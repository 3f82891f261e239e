import { findRemoteRepository } from "../../config/remotes.js";
import { AgentboxError, hasCode } from "../../contract/errors.js";
import type { IgnoredComments } from "../../contract/internal/forge-api.js";
import type { ResolvedRepository } from "../../contract/internal/launcher-api.js";
import type { ContinueRequest, PublishRequest, StartRequest } from "../../contract/public/requests.js";
import type { Warning } from "../../contract/public/results.js";
import type { ApiCall } from "../access/caller.js";
import { commitDescription } from "../merging/commit-message.js";
import { wantsPush } from "../publishing/decide-publishing.js";
import { stateIgnoringDelivery } from "../publishing/describe-branch.js";
import { toForgeSafeLine } from "../publishing/forge-safe-text.js";
import { MAX_SHOWN_PROMPT_CHARS } from "../publishing/pull-request-body.js";
import type { GatewayClient, LauncherClient } from "../rpc-clients.js";
import type { Conversation, Invocation, PublishingRecord, PublishOptions } from "../store/records.js";
import type { Store } from "../store/store.js";
import { taskTitle } from "./build-jobs.js";
import { buildIssuePrompt, buildReviewPrompt } from "./forge-prompts.js";
import { throwInvalidRequest } from "./invalid-request.js";

interface Deps {
  store: Store;
  launcher: LauncherClient;
  gateway: GatewayClient;
}

/** The options that read from the forge. */
type ForgeOption = "from_issue" | "from_review";

type Caller = Pick<ApiCall, "config" | "user">;

/** An invocation's text, from the request and from the forge. */
interface AdmittedPrompt {
  prompt: string;
  subject: string;
  description: string;
  warnings: Warning[];
  /** Every task on a URL has one, since a later call may publish it. */
  publishing: PublishingRecord | undefined;
}

export const remoteUrlOf = ({ mirror }: ResolvedRepository): string | undefined =>
  mirror?.source === "url" ? mirror.name : undefined;

/** What a request asks for, over what it inherits. Options that contradict each other or do nothing are refused. */
export function resolvePublishOptions(request: PublishRequest, inherited: PublishOptions = {}): PublishOptions {
  if (request.pull_request && request.push === false)
    throwInvalidRequest("pull_request pushes the branch, so push cannot be false.");
  const options = {
    push: request.push ?? inherited.push,
    pullRequest: request.pull_request ?? (request.push === false ? false : inherited.pullRequest),
    evenIfFailed: request.publish_failed ?? inherited.evenIfFailed,
  };
  if (request.publish_failed && !wantsPush(options))
    throwInvalidRequest("publish_failed does nothing alone; add pull_request or push.");
  return options;
}

/** Refuses an option that the repository's remote does not support. */
export function assertRemoteSupportsOptions(
  { config, user }: Caller,
  url: string | undefined,
  options: PublishOptions,
  forgeOption?: ForgeOption,
): void {
  const pushes = wantsPush(options) && (options.pullRequest ? "pull_request" : "push");
  const needsForge = options.pullRequest ? "pull_request" : forgeOption;
  if (!pushes && !needsForge) return;
  if (url === undefined)
    throwInvalidRequest(`${pushes || needsForge} works only for a task on a git URL; start the task with repo_url.`);
  const { name, remote } = findRemoteRepository(config, user, url);
  if (pushes && !remote.push) {
    const sentence = `The remote ${name} does not allow pushing, which ${pushes} needs; an admin can set remotes.${name}.push to true.`;
    throw new AgentboxError("forbidden", sentence);
  }
  if (pushes && !remote.token_env && !remote.token_file)
    throwInvalidRequest(
      `The remote ${name} has no token, which ${pushes} needs; an admin can set its token_env or token_file.`,
    );
  if (needsForge && !remote.forge) {
    const other = options.pullRequest ? ", or use push alone" : "";
    throwInvalidRequest(
      `The remote ${name} names no forge, which ${needsForge} needs; an admin can set remotes.${name}.forge${other}.`,
    );
  }
}

function ignoredWarnings({ ignored_comments: count, warning }: IgnoredComments): Warning[] {
  const comments = count === 1 ? "1 comment was" : `${count} comments were`;
  const message = `${comments} left out, since only people with write access may instruct the agent.`;
  return [
    ...(count > 0 ? [{ code: "comments_ignored", message }] : []),
    ...(warning ? [{ code: "write_access_unknown", message: warning }] : []),
  ];
}

export const UNTRUSTED_ISSUE_AUTHOR_WARNING: Warning = {
  code: "issue_author_untrusted",
  message:
    "The issue's author has no write access, and its text was the agent's task; review the branch with that in mind.",
};

function admitted(text: Omit<AdmittedPrompt, "publishing">, publishing: PublishingRecord | undefined): AdmittedPrompt {
  if (!publishing) return { ...text, publishing };
  const promptStart = text.prompt.slice(0, MAX_SHOWN_PROMPT_CHARS + 1);
  return {
    ...text,
    subject: toForgeSafeLine(text.subject, text.subject.length),
    publishing: { ...publishing, promptStart },
  };
}

/** A new task's prompt and its options for publishing. */
export async function admitTaskPrompt({ gateway }: Deps, call: Caller, request: StartRequest): Promise<AdmittedPrompt> {
  const { repo_url: url, from_issue: number, prompt: text, label } = request;
  const options = resolvePublishOptions(request);
  assertRemoteSupportsOptions(call, url, options, number === undefined ? undefined : "from_issue");
  const publishing = url === undefined ? undefined : { ...options, baseRef: request.base_ref, issue: number };
  if (url === undefined || number === undefined) {
    if (text === undefined) throwInvalidRequest("prompt is required.");
    return admitted(
      { prompt: text, subject: taskTitle(label, text), description: commitDescription(text, url), warnings: [] },
      publishing,
    );
  }
  const issue = await gateway("read_issue", { user: call.user, url, number });
  const warnings = [
    ...(issue.state === "closed" ? [{ code: "issue_closed", message: `Issue ${number} is already closed.` }] : []),
    ...(issue.author_can_write ? [] : [UNTRUSTED_ISSUE_AUTHOR_WARNING]),
    ...ignoredWarnings(issue),
  ];
  return admitted(
    {
      prompt: buildIssuePrompt(issue, text),
      subject: taskTitle(label, issue.title),
      description: commitDescription(issue.title, url),
      warnings,
    },
    publishing,
  );
}

/** The remote's branch that `base_ref` stands for. Undefined means its default branch. */
export function baseBranchName(baseRef = "HEAD"): string | undefined {
  return baseRef === "HEAD" ? undefined : baseRef.replace(/^(refs\/)?(heads|(remotes\/)?origin)\//, "");
}

/** Adds the branch that a pull request is opened against, if one is wanted. A tag or a commit is refused. */
export async function addPullRequestBaseBranch(
  { launcher }: Deps,
  user: string,
  { mirror }: ResolvedRepository,
  publishing: PublishingRecord | undefined,
): Promise<PublishingRecord | undefined> {
  const { pullRequest, baseRef, baseBranch } = publishing ?? {};
  const name = baseBranchName(baseRef);
  if (!pullRequest || baseBranch !== undefined || name === undefined) return publishing;
  const refuse = (): never =>
    throwInvalidRequest(
      `A pull request needs a branch to merge into on the remote, and base_ref ${JSON.stringify(baseRef)} is not a branch there; name such a branch, or use push alone.`,
    );
  // No branch has these in its name, but a revision such as main~2 does.
  if (/[~^:]|@\{/.test(name)) refuse();
  await launcher("resolve_repo", { user, mirror, ref: `refs/remotes/origin/${name}` }).catch((error) => {
    throw hasCode(error, "repository_refused") ? refuse() : error;
  });
  return { ...publishing, baseBranch: name };
}

/** The last invocation's record, with the options that a follow-up or a later delivery gives. */
export async function applyPublishRequest(
  deps: Deps,
  call: Caller,
  { repository, publishing }: Invocation,
  request: PublishRequest,
  forgeOption?: ForgeOption,
): Promise<PublishingRecord | undefined> {
  const url = remoteUrlOf(repository);
  // A task that was delivered to a folder has left its remote behind.
  const options = resolvePublishOptions(request, url === undefined ? undefined : publishing);
  assertRemoteSupportsOptions(call, url, options, forgeOption);
  return url === undefined
    ? undefined
    : addPullRequestBaseBranch(deps, call.user, repository, { ...publishing, ...options });
}

/** Work on a branch whose pull request has ended would reach nobody. A forge that cannot say so does not stop the task. */
async function assertPullRequestOpen(
  { gateway }: Deps,
  ref: { user: string; url: string; branch: string },
): Promise<void> {
  const { pull_request: found } = await gateway("find_pull_request", ref).catch((error) => {
    if (hasCode(error, "remote_unavailable")) return { pull_request: undefined };
    throw error;
  });
  if (!found || found.state === "open") return;
  const advice = found.state === "merged" ? "start a new task" : "reopen it";
  const sentence = `Pull request ${found.number} has been ${found.state}, so a follow-up cannot update it; ${advice}, or turn pull_request off.`;
  throw new AgentboxError("wrong_state", sentence);
}

/** A follow-up's prompt and its options for publishing. */
export async function admitFollowUpPrompt(
  deps: Deps,
  call: Caller,
  { handle, branch }: Conversation,
  previous: Invocation,
  request: ContinueRequest,
): Promise<AdmittedPrompt> {
  const { prompt: text, label, from_review } = request;
  if (text === undefined && !from_review) throwInvalidRequest("prompt is required.");
  const inherited = await applyPublishRequest(deps, call, previous, request, from_review ? "from_review" : undefined);
  const publishing = inherited && {
    ...inherited,
    outcome: undefined,
    failureAccepted: undefined,
    reviewComments: undefined,
  };
  const url = remoteUrlOf(previous.repository);
  const ref = { user: call.user, url: url ?? "", branch: publishing?.pushed?.branch ?? branch };
  if (publishing?.pullRequest && publishing.pushed) await assertPullRequestOpen(deps, ref);
  if (text !== undefined && !from_review)
    return admitted(
      { prompt: text, subject: taskTitle(label, text), description: commitDescription(text, url), warnings: [] },
      publishing,
    );

  const review = await deps.gateway("list_review_comments", ref);
  // The comments of a follow-up that did not complete still wait to be addressed.
  const completed = deps.store
    .invocationsOf(handle)
    .filter((earlier) => stateIgnoringDelivery(earlier) === "completed");
  const taken = new Set(completed.flatMap((earlier) => earlier.publishing?.reviewComments ?? []));
  const found = buildReviewPrompt(review, taken, text);
  const warnings = ignoredWarnings(review);
  if (!found) {
    const ignored = warnings.map(({ message }) => ` ${message}`).join("");
    const sentence = `Pull request ${review.pull_request.number} has no new open review comment from anyone with write access; submit a review, or give a prompt without from_review.${ignored}`;
    throw new AgentboxError("wrong_state", sentence);
  }
  const description = "Address review comments";
  const subject = taskTitle(label, description);
  return admitted(
    { prompt: found.prompt, subject, description, warnings },
    { ...publishing, reviewComments: found.keys },
  );
}

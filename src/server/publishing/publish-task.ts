import type { AgentboxError } from "../../contract/errors.js";
import type { ForgePullRequest } from "../../contract/internal/forge-api.js";
import { repositoryName } from "../../contract/internal/mirror-api.js";
import { splitCauseAndAdvice } from "../../contract/next-step-advice.js";
import type { PublishOutcome } from "../../contract/public/publishing.js";
import type { ResultDeps } from "../results/result-without-untrusted.js";
import { computeWholeBranchFigures } from "../results/whole-branch.js";
import type { Invocation, PublishingRecord } from "../store/records.js";
import { findReasonToSkipPush } from "./decide-publishing.js";
import { describeBranch, stateIgnoringDelivery } from "./describe-branch.js";
import {
  openOrUpdateBranchPullRequest,
  type PublishDeps,
  type PullRequestText,
  publishBranch,
  runWithoutRetry,
  toPublishError,
} from "./publish-branch.js";
import { type BranchDescription, buildPullRequestBody } from "./pull-request-body.js";

export type TaskPublishDeps = PublishDeps & ResultDeps;

type PublishingChange = Pick<PublishingRecord, "pushed" | "link"> & { outcome: PublishOutcome };

function heldOutcome(handle: string, branch: string, ciFiles: number): PublishOutcome {
  const files = `${ciFiles} ${ciFiles === 1 ? "file" : "files"}`;
  const message = `The branch's commits change CI configuration (${files}), which a push would run with the forge's secrets, so it was not pushed; get it with \`agentbox fetch ${handle}\` in a clone, review every commit, push ${branch} with your own login, and run \`agentbox deliver ${handle}\`.`;
  return { status: "held", reason: "ci_changed", message };
}

function failedOutcome(handle: string, pushed: boolean, error: AgentboxError): PublishOutcome {
  const { cause, advice } = splitCauseAndAdvice(error.message);
  const what = pushed ? "The pull request could not be opened or updated." : "The branch could not be pushed.";
  const retry = `The work is kept, and \`agentbox deliver ${handle}\` (deliver_task) tries again.`;
  const message = [what, cause, advice, retry].filter(Boolean).join(" ");
  return { status: "failed", reason: pushed ? "pull_request_failed" : "push_failed", message };
}

function closedOutcome(handle: string, { number, state }: ForgePullRequest): PublishOutcome {
  const advice = state === "merged" ? "open another on the forge" : `reopen it, and run \`agentbox deliver ${handle}\``;
  const message = `The branch was pushed, but its pull request ${number} has been ${state}; ${advice}.`;
  return { status: "failed", reason: "pull_request_closed", message };
}

function pullRequestText({ store }: ResultDeps, invocation: Invocation, branch: BranchDescription): PullRequestText {
  return {
    title: (store.invocationsOf(invocation.handle)[0] as Invocation).subject,
    body: buildPullRequestBody(branch),
    base: invocation.publishing?.baseBranch,
    draft: branch.verdict.state !== "completed",
  };
}

/** Says in the pull request, if there is one, how a follow-up ended whose work is not pushed. It never opens one. */
async function reportUnpushed(
  deps: TaskPublishDeps,
  invocation: Invocation,
  outcome: PublishOutcome,
): Promise<PublishingChange> {
  const { user, repository, handle, publishing } = invocation;
  const { pushed, pullRequest } = publishing as PublishingRecord;
  if (!pushed || !pullRequest) return { outcome };
  const { gateway, shutdown, runStep = runWithoutRetry } = deps;
  const { branch, commit } = pushed;
  try {
    const ref = { user, url: repositoryName(repository), branch };
    if (!(await runStep(() => gateway("find_pull_request", ref, shutdown))).pull_request) return { outcome };
    const head = { invocation: deps.store.invocations.get(pushed.invocation), commit };
    const text = pullRequestText(deps, invocation, describeBranch(deps, invocation, head, outcome.status === "held"));
    const { number, url } = await openOrUpdateBranchPullRequest(deps, { user, repository, branch }, text);
    return { outcome, link: { number, url } };
  } catch (error) {
    const failed = failedOutcome(handle, true, toPublishError(deps, error));
    return { outcome: { ...failed, message: `${outcome.message} ${failed.message}` } };
  }
}

async function publish(deps: TaskPublishDeps, invocation: Invocation): Promise<PublishingChange> {
  const { id, user, handle, repository } = invocation;
  const publishing = invocation.publishing as PublishingRecord;
  // A follow-up that ended before its agent ran leaves the branch where it found it.
  const head = invocation.delivered ?? invocation.found;
  const skipped = findReasonToSkipPush({
    handle,
    state: stateIgnoringDelivery(invocation),
    evenIfFailed: Boolean(publishing.evenIfFailed || publishing.failureAccepted),
    awaitsDelivery: invocation.awaitsDelivery ?? false,
    hasBranch: head !== undefined,
    hasChanges: computeWholeBranchFigures(deps, invocation).changes?.files !== 0,
    pushedBefore: publishing.pushed !== undefined,
  });
  if (skipped || !head) return reportUnpushed(deps, invocation, skipped as PublishOutcome);

  const text = publishing.pullRequest
    ? pullRequestText(deps, invocation, describeBranch(deps, invocation, { invocation, commit: head.commit }))
    : undefined;
  const done = await publishBranch(deps, { user, repository, ...head }, text);
  if (done.status === "held") return reportUnpushed(deps, invocation, heldOutcome(handle, head.branch, done.ciFiles));
  const pushed = { invocation: id, ...head };
  if (done.status === "failed")
    return { ...(done.pushed && { pushed }), outcome: failedOutcome(handle, done.pushed, done.error) };
  const { pullRequest } = done;
  if (!pullRequest) return { pushed, outcome: { status: "published" } };
  const outcome = pullRequest.state === "open" ? { status: "published" as const } : closedOutcome(handle, pullRequest);
  return { pushed, link: { number: pullRequest.number, url: pullRequest.url }, outcome };
}

/** Publishes an invocation that has its final state, and gives its new record. Only a shutdown makes it throw. */
export async function publishTask(deps: TaskPublishDeps, invocation: Invocation): Promise<PublishingRecord> {
  return { ...invocation.publishing, ...(await publish(deps, invocation)) };
}

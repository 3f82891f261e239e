import { splitCauseAndAdvice } from "../../../contract/next-step-advice.js";
import type { Integration } from "../../../contract/public/integration.js";
import type { PublishOutcome } from "../../../contract/public/publishing.js";
import { pluralize } from "../../../util/format-count.js";
import { retryWhileRemoteUnavailable } from "../../lifecycle/publish-step.js";
import { type BranchPublishOutcome, type PullRequestText, publishBranch } from "../../publishing/publish-branch.js";
import { sumUsage } from "../../results/task-runs.js";
import { baseBranchName } from "../../tasks/admit-publishing.js";
import type { BatchContext } from "../batch-context.js";
import { describePullRequest } from "./pull-request-text.js";

function buildText({ id, admission: { store } }: BatchContext, integration: Integration): PullRequestText {
  const { candidates } = store.integrations.get(id).plan;
  const subjects = new Map(candidates.map(({ id, contribution }) => [id, contribution.message.split("\n")[0]]));
  const text = describePullRequest({
    id,
    integration,
    subjectOf: ({ handle, branch }) => subjects.get(handle ?? branch ?? ""),
    usage: sumUsage(store, store.invocationsOfBatch(id)),
  });
  return { ...text, base: baseBranchName(store.batches.get(id).options.base_ref) };
}

function describePublishing(id: string, branch: string, done: BranchPublishOutcome): PublishOutcome {
  if (done.status === "held") {
    const message = `The branch's commits change CI configuration (${pluralize(done.ciFiles, "file")}), which a push would run with the forge's secrets, so it was not pushed; get it with \`agentbox fetch ${id}\` in a clone, review every commit, push ${branch} with your own login, and run the same command again.`;
    return { status: "held", reason: "ci_changed", message };
  }
  if (done.status === "failed") {
    const what = done.pushed ? "The pull request could not be opened or updated." : "The branch could not be pushed.";
    const message = `${what} ${splitCauseAndAdvice(done.error.message).cause} The work is kept, and running the same command again tries again.`;
    return { status: "failed", reason: done.pushed ? "pull_request_failed" : "push_failed", message };
  }
  if (!done.pullRequest || done.pullRequest.state === "open") return { status: "published" };
  const { number, state } = done.pullRequest;
  const advice = state === "merged" ? "open another on the forge" : "reopen it, and run the same command again";
  const message = `The branch was pushed, but its pull request ${number} has been ${state}; ${advice}.`;
  return { status: "failed", reason: "pull_request_closed", message };
}

/** Pushes the integrated branch and gives it a pull request, if the batch asks for that. What goes wrong is in the outcome. */
export async function publishIntegration(
  batch: BatchContext,
  integration: Integration,
): Promise<Pick<Integration, "publish" | "pull_request">> {
  const { id, admission, call, interrupt, shutdown } = batch;
  const { store } = admission;
  const { push, pull_request } = store.batches.get(id).options;
  if (!push && !pull_request) return {};
  const { plan, pushed } = store.integrations.get(id);
  const report = (outcome: PublishOutcome): Pick<Integration, "publish" | "pull_request"> => {
    const { pushed, link } = store.integrations.get(id);
    return { publish: { ...outcome, commit: pushed?.commit }, pull_request: link };
  };
  const { branch, commit } = integration;
  shutdown.throwIfAborted();
  if (interrupt.aborted)
    return report({
      status: "skipped",
      reason: "task_cancelled",
      message: "The batch was cancelled, so nothing was pushed.",
    });
  if (!branch || !commit)
    return report({ status: "skipped", reason: "no_changes", message: "Nothing was included, so nothing was pushed." });

  const giveUpAt = Date.now() + call.config.limits.publish_timeout;
  const waiter = { ...batch.retries, interrupt };
  const runStep = <T>(step: () => Promise<T>): Promise<T> => retryWhileRemoteUnavailable(waiter, giveUpAt, step);
  const replaces = pushed?.branch === branch ? pushed.commit : undefined;
  const target = { user: call.user, repository: plan.target.repository, branch, commit, replaces };
  const text = pull_request ? buildText(batch, integration) : undefined;
  const done = await publishBranch({ ...admission, runStep, shutdown }, target, text);
  if (done.status === "published" || (done.status === "failed" && done.pushed)) {
    const found = done.status === "published" ? done.pullRequest : undefined;
    const link = found && { link: { number: found.number, url: found.url } };
    store.integrations.update(id, { pushed: { branch, commit }, fetched: { [branch]: commit }, ...link });
  }
  return report(describePublishing(id, branch, done));
}

import { addUsage, NO_USAGE } from "../../contract/public/add-usage.js";
import type { Result } from "../../contract/public/results.js";
import { buildTaskResult } from "../results/build-result.js";
import type { ResultDeps } from "../results/result-without-untrusted.js";
import { computeWholeBranchFigures, listPromptsUpTo } from "../results/whole-branch.js";
import type { Invocation } from "../store/records.js";
import type { BranchDescription } from "./pull-request-body.js";

/** How the work itself ended. A task that failed only to deliver stays `failed` after a later delivery. */
export function stateIgnoringDelivery({
  state,
  deliveredLate,
  causeRun,
  cancelRequestedAt,
}: Invocation): Result["state"] {
  if (!deliveredLate || causeRun) return state;
  return cancelRequestedAt ? "cancelled" : "completed";
}

function readVerdict(sources: ResultDeps, invocation: Invocation): Result {
  return { ...buildTaskResult(sources, invocation), state: stateIgnoringDelivery(invocation) };
}

/** What a pull request says when `pushed`'s commit is its head. `latest` is that invocation or a later one. */
export function describeBranch(
  sources: ResultDeps,
  latest: Invocation,
  pushed: { invocation: Invocation; commit: string },
  held = false,
): BranchDescription {
  const { store } = sources;
  const invocations = listPromptsUpTo(store, latest).map(({ invocation }) => invocation);
  const runs = invocations.flatMap(({ id }) => store.runsOf(id));
  const verdict = readVerdict(sources, pushed.invocation);
  const { changes, flags } = computeWholeBranchFigures(sources, pushed.invocation);
  const models = runs.flatMap(({ job }) => (job.type === "agent" ? `${job.agent} on ${job.model}` : []));
  return {
    handle: latest.handle,
    issue: latest.publishing?.issue,
    prompts: invocations.map(({ publishing, subject }) => publishing?.promptStart ?? subject),
    commit: pushed.commit,
    verdict,
    changes,
    // It is about the mirror's HEAD. The forge itself says whether the pull request merges.
    flags: flags.filter((code) => code !== "merge_conflict"),
    untrusted: verdict.untrusted,
    unpushed: latest.id === pushed.invocation.id ? undefined : { ...readVerdict(sources, latest), held },
    usage: runs.map(({ usage }) => usage).reduce(addUsage, NO_USAGE),
    models: [...new Set(models)],
  };
}

import type { Explanation } from "../../contract/public/explain-api.js";
import type { Integration } from "../../contract/public/integration.js";
import { UNTRUSTED_NOTICE } from "../../contract/public/results.js";
import type { CauseAndAdvice } from "../results/explain-failure.js";
import type { ResultDeps } from "../results/result-without-untrusted.js";
import type { Batch, Invocation } from "../store/records.js";
import type { Store } from "../store/store.js";
import { batchToTaskResult, listMemberInvocations } from "./batch-summary.js";
import { formatTaskName, isUnsuccessful } from "./task-status.js";

const RETRY = "run the batch again with retry_failed";

/** Names the task that the trouble began with, and not one that only needed it. */
function explainFailedTasks(store: Store, failed: Invocation[], total: number): CauseAndAdvice {
  const blocked = failed.filter(({ failure }) => failure?.kind === "dependency_failed");
  const { handle, state, failure } =
    failed.find((each) => each.failure?.kind !== "dependency_failed") ?? (failed[0] as Invocation);
  const never = blocked.length > 0 ? `, ${blocked.length} of them for want of what they need` : "";
  return {
    cause: `${failed.length} of ${total} tasks did not pass${never}, and ${formatTaskName(store, handle)} ended as ${failure?.kind ?? state}.`,
    next: `See why that task did not pass and mend it, then ${RETRY}.`,
    next_command: `agentbox explain ${handle}`,
  };
}

/** What became of the tasks that passed, which the failure of others must not hide. */
function describeIntegration({ branch, included, left_out }: Integration, failed: Invocation[]): string {
  const failedHandles = new Set<string | undefined>(failed.map(({ handle }) => handle));
  const others = left_out.filter(({ handle, reason }) => reason !== "no_changes" && !failedHandles.has(handle));
  const merged = branch ? `The work of ${included.length} of the others is on ${branch}.` : "Nothing was integrated.";
  if (!others[0]) return merged;
  const { label, handle, message } = others[0];
  return `${merged} The integration left out ${others.length} more, beginning with ${JSON.stringify(label ?? handle)}. ${message}`;
}

function explainState(store: Store, { id, state, integration, warnings = [] }: Batch): CauseAndAdvice {
  const members = listMemberInvocations(store, id);
  const total = members.length;
  if (state === "running") {
    const ended = members.filter((member) => member.state !== "running").length;
    const cause = ended < total ? `${ended} of ${total} tasks have ended.` : "It is bringing its tasks' work together.";
    return { cause, next: "Wait for it.", next_command: `agentbox dispatch wait ${id}` };
  }
  if (state === "cancelled")
    return { cause: "It was cancelled, and the work so far is on its tasks' branches.", next: `To go on, ${RETRY}.` };
  const failed = members.filter(isUnsuccessful);
  if (failed.length > 0) {
    const { cause, ...advice } = explainFailedTasks(store, failed, total);
    return { cause: integration ? `${cause} ${describeIntegration(integration, failed)}` : cause, ...advice };
  }
  const stale = members.find(({ handle }) => store.taskNeeds.find(handle)?.stale);
  if (stale) {
    const cause = `${formatTaskName(store, stale.handle)} is stale, since a task that it was built on has changed.`;
    const next = store.taskNeeds.get(stale.handle).stale?.problem ? RETRY : "run the batch again";
    return {
      cause,
      next: `To bring it up to date, ${next}.`,
      next_command: `agentbox dispatch inspect ${stale.handle}`,
    };
  }
  const leftOut = integration?.left_out.filter(({ reason }) => reason !== "no_changes") ?? [];
  if (leftOut[0]) {
    const { label, handle, branch, message } = leftOut[0];
    const merged = leftOut.length + (integration?.included.length ?? 0);
    const cause = `${leftOut.length} of ${merged} branches were left out, the first being ${JSON.stringify(label ?? handle ?? branch)}. ${message}`;
    return {
      cause,
      next: "Correct that, then run the same command again.",
      next_command: `agentbox dispatch inspect ${id}`,
    };
  }
  if (state === "failed") {
    const unexplained = integration?.publish?.message ?? "Some tasks had not passed when it ended.";
    return { cause: warnings[0]?.message ?? unexplained, next: `Correct that, then ${RETRY}.` };
  }
  return integration?.branch
    ? { cause: `Every task passed, and their work is on ${integration.branch}.`, next: "Review and merge that branch." }
    : { cause: "Every task passed.", next: "Review and merge their branches." };
}

/** A batch has no runs, requests or steps of its own. */
export function explainBatch(sources: ResultDeps, batch: Batch, callingUser: string): Explanation {
  const { handle, invocation_id, state, phase, repo, branch, started_at, completed_at, usage, warnings } =
    batchToTaskResult(sources, batch);
  return {
    type: "batch",
    ...{ handle, invocation_id, state, phase, repo, branch, started_at, completed_at, usage, warnings },
    user: batch.user === callingUser ? undefined : batch.user,
    ...explainState(sources.store, batch),
    timeline: [],
    requests: [],
    requests_truncated: false,
    untrusted: { notice: UNTRUSTED_NOTICE, last_steps: [] },
  };
}

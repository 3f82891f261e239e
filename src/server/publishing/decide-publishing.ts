import type { PublishOutcome } from "../../contract/public/publishing.js";
import type { State } from "../../contract/public/results.js";
import type { PublishOptions } from "../store/records.js";

export const wantsPush = (options: PublishOptions | undefined): boolean =>
  Boolean(options?.push || options?.pullRequest);

export interface PublishFacts {
  handle: string;
  /** How the work itself ended, whatever became of its delivery. */
  state: State;
  evenIfFailed: boolean;
  awaitsDelivery: boolean;
  /** Whether the task has a branch, and whether that differs from the commit that the task began on. */
  hasBranch: boolean;
  hasChanges: boolean;
  pushedBefore: boolean;
}

/** Why a task that asked for a push gets none, if that is so. */
export function findReasonToSkipPush(facts: PublishFacts): PublishOutcome | undefined {
  const { handle, state } = facts;
  const skip = (reason: PublishOutcome["reason"], message: string): PublishOutcome => ({
    status: "skipped",
    reason,
    message,
  });
  if (facts.awaitsDelivery)
    return skip(
      "not_delivered",
      `The work is not on its branch, so it was not pushed; \`agentbox deliver ${handle}\` does both.`,
    );
  // A follow-up that undoes everything must still reach the pull request.
  if (!facts.hasBranch || !(facts.hasChanges || facts.pushedBefore))
    return skip("no_changes", "No file was changed, so nothing was pushed.");
  if (state === "completed" || facts.evenIfFailed) return undefined;
  const advice = `\`agentbox deliver ${handle} --publish-failed\` pushes it as it is.`;
  return state === "failed"
    ? skip("task_failed", `The task failed, so its work was not pushed; ${advice}`)
    : skip("task_cancelled", `The task was cancelled, so its work was not pushed; ${advice}`);
}

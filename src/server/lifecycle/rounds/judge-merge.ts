import type { Failure } from "../../../contract/errors.js";
import type { CollectedChanges } from "../../../contract/internal/launcher-api.js";
import type { Invocation, Run } from "../../store/records.js";

const ADVICE = "so the task's branch is as it was; merge it by hand, or give the task more repair rounds";

/** Why a round of a follow-up on a new base has failed whatever its checks would say, if it has. */
export function findMergeRoundFailure(
  { base, newBase }: Invocation,
  run: Run,
  collected: CollectedChanges,
): Failure | undefined {
  if (!newBase) return undefined;
  const failure = (what: string): Failure => ({ kind: "merge_failed", message: `The agent ${what}, ${ADVICE}.` });
  if (collected.markers_left?.length) return failure("left conflict markers in its merge with the new base");
  if ((collected.commit ?? run.parent) !== base) {
    // Giving up the work ends any conflict and passes any check, and the task would then count as merged.
    const hadProblem = newBase.conflicts > 0 || newBase.reason === "checks";
    return hadProblem && collected.branch_changes?.files === 0 ? failure("dropped all of its own work") : undefined;
  }
  if (newBase.conflicts > 0) return failure("changed nothing about its conflicts with the new base");
  return newBase.reason === "checks"
    ? failure("changed nothing about the checks that fail on the new base")
    : undefined;
}

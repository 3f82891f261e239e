import type { FailureKind } from "../../../contract/errors.js";
import type { IntegratedTask, LeftOutTask } from "../../../contract/public/integration.js";
import type { ExclusionReason } from "./merge-queue.js";

// A batch's result holds nothing that an agent wrote, so these sentences name no file and no test.

const nameOf = ({ label, handle, branch }: IntegratedTask): string => JSON.stringify(label ?? handle ?? branch);

export function describeEarlyExclusion(
  task: IntegratedTask,
  reason: "failed" | "cancelled" | "cleaned_up" | "no_changes",
  kind?: FailureKind,
): LeftOutTask {
  const message = {
    failed: `The task failed${kind ? ` (${kind})` : ""}; continue it or retry it, then integrate again.`,
    cancelled: "The task was cancelled; continue it or retry it, then integrate again.",
    cleaned_up: "The task was cleaned up, and the base does not have its work.",
    no_changes: "It changes nothing, or its changes are there already.",
  }[reason];
  return { ...task, reason, message };
}

export function describeExclusionByNeed(task: IntegratedTask, need: IntegratedTask): LeftOutTask {
  return { ...task, reason: "dependency_left_out", message: `It builds on ${nameOf(need)}, which was left out.` };
}

/** What the steps of the queue found out beside their answers. */
export interface ExclusionFacts {
  taskOf(id: string): IntegratedTask;
  /** The handle of the last check that failed on this commit. */
  failedCheck(commit: string, check: string): string | undefined;
  /** Why the task's agent did not repair it, as a sentence. */
  whyNotRepaired(id: string): string;
  isUnreadable(id: string): boolean;
  notRun: { message: string; check?: string | undefined } | undefined;
  base: string;
}

export function describeExclusion(id: string, why: ExclusionReason, facts: ExclusionFacts): LeftOutTask {
  const task = facts.taskOf(id);
  switch (why.reason) {
    case "no_changes":
      return describeEarlyExclusion(task, why.reason);
    case "dependency_left_out":
      return describeExclusionByNeed(task, facts.taskOf(why.needs));
    case "conflict": {
      if (facts.isUnreadable(id)) {
        const message = "The repository no longer has its commits or files; fetch them, then integrate again.";
        return { ...task, reason: "merge_failed", message };
      }
      const files = `${why.files} ${why.files === 1 ? "file" : "files"}`;
      const message = `It conflicts with the base or the included work in ${files}. ${facts.whyNotRepaired(id)}`;
      return { ...task, reason: "conflict", message };
    }
    case "checks_failed": {
      const message = `The checks kept failing once it was merged with the work before it. ${facts.whyNotRepaired(id)}`;
      return { ...task, reason: "breaks_checks", message, check: facts.failedCheck(why.commit, why.check) };
    }
    case "base_failing": {
      const message =
        "Its checks already fail on the base, and no branch was found to fix that; fix the base, or set allow_base_failures.";
      return { ...task, reason: why.reason, message, check: facts.failedCheck(facts.base, why.check) };
    }
    case "checks_not_run":
      return { ...task, reason: why.reason, message: "A check gave no verdict.", ...facts.notRun };
  }
}

import type { Contribution } from "../../contract/internal/merge-api.js";
import type { IntegratedTask, Integration, LeftOutTask } from "../../contract/public/integration.js";
import type { PullRequestLink } from "../../contract/public/publishing.js";
import type { AttemptStrategy, Conversation, Job, LastSeenMergeStatus, ProjectSettings } from "./records.js";

// These are stored as JSON, under the same rules as the types in records.ts.

/** The commit that work is merged onto, and all that a check of the merged work needs to know of its repository. */
export interface IntegrationTarget
  extends Pick<Conversation, "repository" | "folderId" | "borrowsFrom" | "trusted" | "headBranch" | "base"> {
  project?: ProjectSettings | undefined;
  /** `agent/`, or `agent-` where that is ruled out. */
  branchPrefix: string;
}

export type IntegrationCheckSettings = Pick<AttemptStrategy, "checks" | "testReport" | "allowBaseFailures"> &
  Pick<Job, "env" | "pythonEnv">;

/** A task or a branch whose work is to be merged. */
export interface IntegrationCandidate {
  /** A task's handle, or the name of a branch that is no task's. */
  id: string;
  task: IntegratedTask;
  contribution: Contribution;
  /** The ids of earlier candidates. */
  needs: string[];
  /** A key of the plan's `checks`. */
  check?: string | undefined;
  fixesBase: boolean;
}

/** What one pass integrates. It is fixed when the pass begins, so that a restart repeats the same steps. */
export interface IntegrationPlan {
  pass: number;
  target: IntegrationTarget;
  /** Of the commits, in epoch seconds. */
  date: number;
  candidates: IntegrationCandidate[];
  /** What is left out before anything is merged. */
  excluded: LeftOutTask[];
  checks: Record<string, IntegrationCheckSettings>;
  /** The rounds that each task's agent gets, in place of what is left of its own `repair`. */
  repair?: number | undefined;
}

/** A batch's integration, under the batch's id. */
export interface IntegrationRecord {
  id: string;
  user: string;
  plan: IntegrationPlan;
  /** The last outcome, and a hash of all that it depends on. There is no hash if trying again may give another. */
  ended?: { pass: number; outcome: Integration; digest?: string | undefined };
  /** Where the result was last put. */
  delivered?: { branch: string; commit: string };
  /** In a mirror, by branch, the last commit that its user has fetched, or that was pushed. */
  fetched?: Record<string, string>;
  pushed?: { branch: string; commit: string };
  link?: PullRequestLink;
  /** In an upload's mirror, what its client last said of the branch. */
  seen?: LastSeenMergeStatus;
}

import type { FailureKind } from "../../contract/errors.js";
import type { AgentModelPair, Spending } from "../../contract/public/evaluation-api.js";

// As in records.ts, these are stored as JSON. They outlive the tasks that they were made from.

/** Which tries belong together in a report. Its id is that of the batch which runs them. */
export interface Evaluation {
  id: string;
  user: string;
  repo: string;
  /** Each `key` is a hash of all that a try's result depends on, apart from its pair and its number. */
  tasks: { key: string; label: string }[];
  pairs: AgentModelPair[];
  tries: number;
  startedAt: number;
}

/** How one try ended. Evaluations that have the same task and pair share it. */
export interface TryOutcome extends AgentModelPair {
  user: string;
  commonDir: string;
  handle: string;
  /** Absent if it ended for a cause that says nothing about the pair. It is then made again. */
  solved?: boolean | undefined;
  kind?: FailureKind | "cancelled" | undefined;
  /** Whether a task that failed in this way would go on to its next model. */
  escalates: boolean;
  /** Whether the task needs no work to pass, which makes it worthless. */
  basePassed?: boolean | undefined;
  spent: Spending;
}

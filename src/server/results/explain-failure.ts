import type { Failure, FailureKind } from "../../contract/errors.js";
import {
  COMMAND_NOT_FOUND_EXIT_CODE,
  followUpCommand,
  recheckCommand,
  replaceFieldNamesWithTitles,
  splitCauseAndAdvice,
} from "../../contract/next-step-advice.js";
import type { Explanation } from "../../contract/public/explain-api.js";
import type { Result } from "../../contract/public/results.js";
import { shellQuote } from "../../util/shell-quote.js";

export type CauseAndAdvice = Pick<Explanation, "cause" | "next" | "next_command">;

export interface FailureFacts
  extends Pick<Result, "handle" | "invocation_id" | "error" | "repo" | "branch" | "checks"> {
  reason?: Failure["reason"];
  isCheck: boolean;
  agentRan: boolean;
  awaitsDelivery?: boolean | undefined;
  /** The command of a task's check that was stopped from outside or could not start, and so has no verdict. */
  unfinishedCheck?: string | undefined;
  /** Whether the disk is still below `limits.free_space`. */
  diskIsLow?: boolean | undefined;
}

type NextCommand = "continue" | "doctor" | "models" | "gc" | "onboard" | "stderr";

/** For each kind, the advice to give if its message has none, and the command to suggest. */
const REMEDIES: Record<FailureKind, [advice: string, command: NextCommand]> = {
  timeout: ["Give it a longer timeout or less to do.", "continue"],
  stalled: ["Look in the last steps for a command that hangs.", "continue"],
  max_turns: ["Continue the task, or raise max_turns.", "continue"],
  stuck: ["Continue the task with a hint, or use a stronger model.", "continue"],
  budget_exhausted: ["Continue the task, which gets a new budget.", "continue"],
  daily_cap: ["Wait for the cap to reset, or use another model.", "models"],
  out_of_memory: ["Raise sandbox.memory in the config, or ask for a lighter build or test.", "continue"],
  disk_full: ["Free some space on the disk that holds data_dir.", "continue"],
  server: ["Try again, or use another model.", "continue"],
  context_overflow: ["Start a new task with less to do, or on a model with a larger window.", "models"],
  incomplete_reply: ["Continue the task, or use another model.", "continue"],
  backend_unavailable: ["Check the model's server and its settings.", "doctor"],
  spawn: ["Check the command and its image.", "doctor"],
  containment_unavailable: ["Check the engine's settings.", "doctor"],
  interrupted: ["Run it again.", "continue"],
  agent_error: ["Correct the task, or try again.", "stderr"],
  envelope_error: ["Review what it did, then continue the task.", "stderr"],
  schema_violation: ["Ask again, or loosen json_schema.", "continue"],
  stream_limit: ["Have it print less, or raise the limit.", "continue"],
  repository: ["Correct the repository, then run it again.", "continue"],
  setup_failed: ["Correct the set-up in .agentbox.yaml, commit it, and start again.", "onboard"],
  checks_failed: ["Correct what the checks' output shows.", "continue"],
  merge_failed: ["Merge its branch by hand, or give the task more repair rounds.", "continue"],
  dependency_failed: ["Mend what it needs, then run the batch again with retry_failed.", "continue"],
};

function chooseCommand(kind: FailureKind, { checks, diskIsLow, reason }: FailureFacts): NextCommand {
  // The settings are right, so doctor would find nothing.
  if (reason === "empty_account") return "continue";
  // A run that only outgrew its own workspace gains nothing from gc.
  if (kind === "disk_full" && diskIsLow) return "gc";
  // If the base passes, it is the agent that took the command away.
  const lacksCommand = checks?.exit_code === COMMAND_NOT_FOUND_EXIT_CODE && checks.base_passed !== true;
  return kind === "checks_failed" && lacksCommand ? "onboard" : REMEDIES[kind][1];
}

function suggestCommand(kind: FailureKind, facts: FailureFacts): string | undefined {
  const { handle, invocation_id, repo, branch, checks, unfinishedCheck } = facts;
  if (facts.awaitsDelivery) return `agentbox deliver ${invocation_id}`;
  const command = chooseCommand(kind, facts);
  if (command === "onboard") return `agentbox onboard --repo ${shellQuote(repo)}`;
  if (command !== "continue" && command !== "stderr") return `agentbox ${command}`;
  if (facts.isCheck) return checks && `agentbox dispatch output ${handle} --artifact check_output --tail`;
  if (!facts.agentRan) return undefined;
  // The agent's work is not the cause of these, so the checks need another run and not the agent.
  if (branch && unfinishedCheck) return recheckCommand(repo, branch, { command: unfinishedCheck });
  if (branch && checks?.timed_out && checks.base_passed === false) return recheckCommand(repo, branch, checks);
  return command === "continue"
    ? followUpCommand(handle)
    : `agentbox dispatch output ${invocation_id} --artifact stderr --tail`;
}

/** Splits a failure's message into its cause and its advice, and adds a command that helps. */
export function explainFailure(kind: FailureKind, facts: FailureFacts): CauseAndAdvice {
  const { error = kind, checks } = facts;
  const { cause, advice = REMEDIES[kind][0] } = splitCauseAndAdvice(replaceFieldNamesWithTitles(error));
  const base = kind === "checks_failed" && checks?.base_passed === false ? ", and the base fails them too" : "";
  return { cause: `${cause.replace(/\.$/, "")}${base}.`, next: advice, next_command: suggestCommand(kind, facts) };
}

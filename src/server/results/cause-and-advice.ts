import { followUpCommand, needsPublishing, wasRedirected } from "../../contract/next-step-advice.js";
import type { Result } from "../../contract/public/results.js";
import { type CauseAndAdvice, explainFailure, type FailureFacts } from "./explain-failure.js";

type ResultFacts = Pick<
  Result,
  | "state"
  | "phase"
  | "kind"
  | "previous_invocation_id"
  | "extra_branches"
  | "changes"
  | "branch_changes"
  | "review_flags"
  | "publish"
  | "pull_request"
>;

interface TaskOutcomeFacts
  extends FailureFacts,
    ResultFacts,
    Partial<Pick<Result, "warnings" | "read_only" | "evaluation">> {
  /** The progress message. */
  doing: string;
  cleanedUp: boolean;
  heldByOutage?: boolean | undefined;
  awaitsNeeds?: boolean | undefined;
  /** An onboarding that had no tests to run. */
  noTests?: boolean | undefined;
}

function explainSuccess(facts: TaskOutcomeFacts): CauseAndAdvice {
  const { invocation_id, changes, checks, review_flags = [] } = facts;
  if (facts.noTests)
    return {
      cause: "No test command was found, so only the set-up ran.",
      next: "Give it as checks in .agentbox.yaml.",
    };
  if (facts.isCheck) return { cause: "The checks passed.", next: "Nothing needs correcting." };
  if (facts.read_only) {
    const next_command = `agentbox dispatch output ${invocation_id} --artifact final_answer`;
    return {
      cause: "The agent finished, and as the task is read-only its answer is the result.",
      next: "Read it.",
      next_command,
    };
  }
  const [extra] = facts.extra_branches ?? [];
  if (!changes?.files && extra) {
    return {
      cause: `The agent finished, but left its work in its own git and not in its files, so it is on ${extra.branch}.`,
      next: "Review and test that branch, since no check has run on it.",
    };
  }
  if (!changes?.files) {
    return {
      cause: "The agent finished and changed no file.",
      next: "Read its last words; if you wanted a change, ask for it.",
      next_command: followUpCommand(facts.handle),
    };
  }
  const files = `${changes.files} ${changes.files === 1 ? "file" : "files"}`;
  const flags = review_flags.length > 0 ? `, with care for ${review_flags.map(({ code }) => code).join(", ")}` : "";
  const passed = checks?.base_failures_allowed
    ? "the only tests that fail also fail on the base, which allow_base_failures permits"
    : "the checks passed";
  const cause = `The agent finished and changed ${files}, and ${checks ? passed : "no checks were run"}.`;
  if (facts.pull_request) return { cause, next: `Review pull request ${facts.pull_request.number}${flags}.` };
  return {
    cause,
    next: `Review the diff${flags}, then ${checks ? "" : "test and "}merge the branch.`,
    next_command: `agentbox diff ${invocation_id}${facts.branch_changes ? " --whole-branch" : ""}`,
  };
}

function explainCancel(facts: TaskOutcomeFacts): CauseAndAdvice {
  if (facts.isCheck) return { cause: "The check was cancelled, so it has no verdict.", next: "Run it again." };
  if (wasRedirected(facts)) {
    const next_command = `agentbox dispatch wait ${facts.handle}`;
    return {
      cause: "It was redirected by a follow-up, which goes on with its files.",
      next: "Wait for that.",
      next_command,
    };
  }
  if (!facts.agentRan) {
    const cause = "It was cancelled before any work was done.";
    if (!facts.previous_invocation_id) return { cause, next: "Start it again." };
    return { cause, next: "Send the follow-up again.", next_command: followUpCommand(facts.handle) };
  }
  const place = facts.branch ? "its branch" : facts.extra_branches?.[0]?.branch;
  return {
    cause: `It was cancelled, and ${place ? `the work so far is on ${place}` : "no file had changed"}.`,
    next: "Continue the task, or clean it up.",
    next_command: followUpCommand(facts.handle),
  };
}

function explainState(facts: TaskOutcomeFacts): CauseAndAdvice {
  const { state, phase, kind, doing } = facts;
  if (kind) return explainFailure(kind, facts);
  if (state === "completed" && facts.publish?.message && needsPublishing(facts)) {
    const cause = `${explainSuccess(facts).cause.slice(0, -1)}, but publishing ${facts.publish.status === "held" ? "was held back" : "failed"}.`;
    return { cause, next: facts.publish.message, next_command: `agentbox deliver ${facts.handle}` };
  }
  if (state === "completed") return explainSuccess(facts);
  if (state !== "running") return explainCancel(facts);
  if (facts.awaitsNeeds) return { cause: doing, next: "Wait, since it starts by itself once they have passed." };
  if (facts.heldByOutage)
    return { cause: doing, next: "Wait, since it starts by itself, or cancel it and use another model." };
  const waits = !facts.isCheck && (phase === "queued" || phase === "backend");
  return waits
    ? { cause: doing, next: "Wait, or see what holds the model.", next_command: "agentbox models" }
    : { cause: doing, next: "Wait, or follow it live.", next_command: `agentbox watch ${facts.invocation_id}` };
}

/** The cause in one sentence, and the next thing to try. */
export function explainOutcome(facts: TaskOutcomeFacts): CauseAndAdvice {
  const diagnosis = explainState(facts);
  if (facts.evaluation && facts.state !== "running") {
    const next = "It is a try of an evaluation, so it has no branch and cannot go on.";
    return {
      cause: diagnosis.cause,
      next,
      next_command: facts.changes?.files ? `agentbox diff ${facts.handle}` : undefined,
    };
  }
  if (!facts.cleanedUp || facts.isCheck) return diagnosis;
  return { cause: diagnosis.cause, next: "It was cleaned up and cannot go on; if more is needed, start a new task." };
}

import type { AgentEventSummary } from "../../agents/agent.js";
import { type Failure, type FailureKind, stuckInLoopFailure } from "../../contract/errors.js";
import type { GatewayProblem, ReplyEnding } from "../../contract/internal/gateway-api.js";
import type { SandboxExit } from "../../contract/internal/launcher-api.js";
import { COMMAND_NOT_FOUND_EXIT_CODE } from "../../contract/next-step-advice.js";
import { formatDuration } from "../../util/units.js";
import type { AgentJob, Job } from "../store/records.js";
import { deadlineInOutageFailure } from "./outage-rules.js";
import { unansweredCallFailure, unfinishedReplyFailure } from "./unfinished-reply.js";

/** A failure with untrusted detail from the agent or the model server. */
type DetailedFailure = Failure & { detail?: string | undefined };

/** All that is known about an agent's run once it has ended. */
interface AgentRunFacts {
  job: AgentJob;
  end: SandboxExit;
  /** The limit for which the server stopped it, or would have. */
  stop: Failure | undefined;
  problem: GatewayProblem | undefined;
  /** How long its requests waited for outages. */
  waitedMs?: number | undefined;
  /** How the model's last reply ended, if there was one. */
  lastReply?: ReplyEnding | undefined;
  /** Whether the model was in a loop that it had been warned of. */
  repeating?: boolean | undefined;
  /** Undefined for an agent that prints no events. */
  reading: AgentEventSummary | undefined;
  /** Whether it was told to resume one session and reported another. */
  sessionChanged?: boolean;
}

function outOfMemoryFailure({ type }: Job): Failure {
  const advice = type === "agent" ? "ask for a lighter build or test" : "run fewer tests at once";
  return {
    kind: "out_of_memory",
    message: `The sandbox ran out of memory; raise sandbox.memory in the config, or ${advice}.`,
  };
}

export const SCHEMA_VIOLATION_FAILURE: Failure = {
  kind: "schema_violation",
  message: "The agent's answer does not fit json_schema; read untrusted.error_detail and ask again.",
};

const SESSION_LOST: Failure = {
  kind: "envelope_error",
  message: "The agent did not resume its session, so it lacked the earlier turns; review the diff, then continue.",
};

export function timeoutFailure(what: "agent" | "check" | "task", timeoutMs: number): Failure {
  const advice =
    what === "check"
      ? "look at the end of its output for a test that hangs or waits for input, or give it a longer timeout if it is only slow"
      : "continue the task, which restarts the clock, or give it a longer timeout or less to do";
  return { kind: "timeout", message: `The ${what} did not finish within ${formatDuration(timeoutMs)}; ${advice}.` };
}

/** Why a sandbox ended other than by its program's own exit. */
function classifySandboxEnd(job: Job, end: SandboxExit): Failure | undefined {
  const what = job.type === "agent" ? "agent" : "check";
  switch (end.ended) {
    case "exit":
      return undefined;
    case "deadline":
      return timeoutFailure(what, job.timeoutMs);
    case "spawn": {
      // A check's own command is run by bash, so a mistake in it is an exit code.
      const advice = what === "agent" ? "check its command and its image" : "check that its image has bash";
      return { kind: "spawn", message: `The ${what}'s program could not be started; ${advice}.` };
    }
    default: {
      if (end.service_failure)
        return { kind: end.out_of_memory ? "out_of_memory" : "interrupted", message: end.service_failure };
      if (end.out_of_memory) return outOfMemoryFailure(job);
      const cause =
        end.outside_cause ?? `The ${what}'s container was ended from outside, as by an engine restart or a reboot`;
      return {
        kind: "interrupted",
        message: `${cause}; ${what === "agent" ? "continue the task" : "run the check again"}.`,
      };
    }
  }
}

function failureMessage(kind: FailureKind, job: AgentJob): string {
  const messages: Partial<Record<FailureKind, string>> = {
    max_turns: `The agent used all of its ${job.maxTurns} turns; continue the task, which gives it as many again, or raise max_turns.`,
    context_overflow: `The conversation outgrew the context window of ${job.model}; start a new task with less to do, or on a model with a larger window.`,
    server: `Requests to ${job.model} failed; read untrusted.error_detail, then try again or use another model.`,
    timeout: "The agent gave up waiting for the model; try again, or use a faster model.",
    schema_violation: SCHEMA_VIOLATION_FAILURE.message,
    envelope_error:
      "The agent's output broke off or made no sense, so the work may be unfinished; read its events and stderr.",
  };
  return (
    messages[kind] ?? "The agent reported an error; read untrusted.error_detail, then correct the task or try again."
  );
}

/** What the agent itself says went wrong. Exit 0 alone is never success for one that prints events. */
function agentReportedFailure({ job, end, reading, sessionChanged }: AgentRunFacts): DetailedFailure | undefined {
  const verdict = reading?.verdict;
  if (verdict && !verdict.ok)
    return { kind: verdict.kind, message: failureMessage(verdict.kind, job), detail: verdict.detail };
  if (end.exit_code !== 0) {
    const message = `The agent exited with code ${end.exit_code}; read what it printed, then correct the task or try again.`;
    return { kind: "agent_error", message };
  }
  if (sessionChanged) return SESSION_LOST;
  return reading && !verdict ? { kind: "envelope_error", message: failureMessage("envelope_error", job) } : undefined;
}

/** Why the model did not finish, although the agent ended as if it had. */
function unfinishedWorkFailure({ job, problem, lastReply, reading }: AgentRunFacts): DetailedFailure | undefined {
  const unfinished = unfinishedReplyFailure(lastReply, job.model);
  // An agent that prints no events gives no other sign that it got over a failed last request.
  if (!unfinished && lastReply !== "calls") return reading ? undefined : problem;
  // The request that was to take the work further failed.
  if (problem) return problem;
  // A call may carry a structured answer, and many other CLIs end on one such as `submit`.
  const endsOnCall = !reading || reading.structured !== undefined;
  return unfinished ?? (endsOnCall ? undefined : unansweredCallFailure(job.model));
}

/** Whether the gateway refuses all further requests of the run, so that its work cannot count as finished. */
export function isFinalGatewayRefusal(
  problem: GatewayProblem | undefined,
): problem is GatewayProblem & { kind: "budget_exhausted" | "daily_cap" | "stuck" } {
  return problem?.kind === "budget_exhausted" || problem?.kind === "daily_cap" || problem?.kind === "stuck";
}

/** What we measured counts before what the agent says. */
function findAgentFailure(evidence: AgentRunFacts): DetailedFailure | undefined {
  const { job, end, stop, problem } = evidence;
  if (stop) return stop;
  if (isFinalGatewayRefusal(problem)) return problem;
  const inOutage = end.ended === "deadline" ? deadlineInOutageFailure(job, problem, evidence.waitedMs) : undefined;
  const ended = inOutage ?? classifySandboxEnd(job, end);
  if (ended) return ended;
  const own = agentReportedFailure(evidence);
  if (!own) return unfinishedWorkFailure(evidence);
  if (own.kind === "max_turns") return own;
  if (end.out_of_memory) return outOfMemoryFailure(job);
  if (problem) return { ...problem, detail: problem.detail ?? own.detail };
  return { ...own, ...unfinishedReplyFailure(evidence.lastReply, job.model) };
}

/** Why an agent's run failed, or undefined for success. */
export function classifyAgentFailure(evidence: AgentRunFacts): DetailedFailure | undefined {
  const failure = findAgentFailure(evidence);
  // More turns would not help a model that spent its last ones in a loop.
  return failure?.kind === "max_turns" && evidence.repeating ? stuckInLoopFailure(evidence.job.model) : failure;
}

/** Why a check did not pass, or undefined if it did. */
export function classifyCheckFailure(job: Job, end: SandboxExit, stop: Failure | undefined): Failure | undefined {
  const ended = stop ?? classifySandboxEnd(job, end);
  if (ended || end.exit_code === 0) return ended;
  if (end.out_of_memory) return outOfMemoryFailure(job);
  const advice =
    end.exit_code === COMMAND_NOT_FOUND_EXIT_CODE
      ? ", which means that a command was not found; correct the command, or run agentbox onboard to see what the sandbox lacks"
      : "; correct what its output shows";
  return { kind: "checks_failed", message: `The check exited with code ${end.exit_code}${advice}.` };
}

import { randomBytes, randomUUID } from "node:crypto";
import { findBuiltInAgent } from "../../../agents/find-agent.js";
import { NO_USAGE } from "../../../contract/public/add-usage.js";
import { type Attempt, FIRST_ROUND_POSITION, lastRound, runHeadCommit } from "../../store/attempt-rounds.js";
import { baseCommitToCheck } from "../../store/new-base-follow-ups.js";
import type { AgentJob, AgentSession, AttemptStrategy, CheckJob, Invocation, Job, Run } from "../../store/records.js";
import type { NextAction } from "./next-action.js";

/** What `checkOf` holds for the check of an invocation's base. */
export const BASE_CHECK_MARKER = "base";

/** A queued run. Without a session to resume, it begins one. */
function newRun(invocation: Invocation, job: Job, fields: Partial<Run>, session?: AgentSession): Run {
  const id = randomBytes(6).toString("hex");
  return {
    id,
    invocation: invocation.id,
    user: invocation.user,
    job,
    parent: invocation.base,
    session: session ?? { firstRun: id, id: randomUUID(), resume: false },
    phase: "queued",
    enteredAt: { queued: Date.now() },
    // A later round keeps its task's place in the queue.
    arrivedAt: invocation.createdAt,
    usage: NO_USAGE,
    ...fields,
  };
}

/** Raise this whenever the same command on the same commit may be run or judged differently, to retire cached results. */
const CHECK_FORMAT = 2;

export function deriveCheckJob(
  { project, env, pythonEnv }: Pick<Job, "project" | "env" | "pythonEnv">,
  strategy: Pick<AttemptStrategy, "checks" | "testReport" | "allowBaseFailures" | "hiddenTests">,
  timeoutMs: number,
): CheckJob {
  const { checks: command = "", testReport, allowBaseFailures, hiddenTests } = strategy;
  const tests = { testReport, keepGoing: allowBaseFailures || (hiddenTests && true), hiddenTests };
  return { type: "check", format: CHECK_FORMAT, command, ...tests, timeoutMs, project, env, pythonEnv };
}

/** The commit that tests are compared with. A test that earlier work on the branch broke is not one of the base's failures. */
export function testBaselineCommit({ base, branchBase }: Invocation): string {
  return branchBase ?? base;
}

/** The runs that an invocation begins with: one for each attempt, and the checks of its bases unless they are known. */
export function createFirstRuns(invocation: Invocation, session?: AgentSession, knowsTestBase = false): Run[] {
  const { job, strategy, branchBase, basePassed } = invocation;
  const base = baseCommitToCheck(invocation);
  if (!strategy) return [newRun(invocation, job, {})];
  const attempts = strategy.attempts.map((pairing, attempt) =>
    newRun(invocation, { ...job, ...pairing }, { place: { ...FIRST_ROUND_POSITION, attempt } }, session),
  );
  if (strategy.checks === undefined || invocation.awaitsNeeds) return attempts;
  const unknown = [
    ...(basePassed === undefined ? [base] : []),
    ...(branchBase && branchBase !== base && !knowsTestBase && strategy.testReport !== false ? [branchBase] : []),
  ];
  // The result waits for it, and a base that hangs must not outlast the task's deadline.
  const check = deriveCheckJob(job, strategy, Math.min(strategy.checkTimeoutMs, job.timeoutMs));
  return [...attempts, ...unknown.map((parent) => newRun(invocation, check, { parent, checkOf: BASE_CHECK_MARKER }))];
}

/** The agent's session after this run, if it has one to resume. */
export function resumableSession({ session, reportedSession, usage, failure }: Run): AgentSession | undefined {
  // A CLI names its session at once, but saves it only on the way to its first request.
  if (reportedSession && usage.requests > 0) return { firstRun: session.firstRun, id: reportedSession, resume: true };
  // A resume that failed before any request has lost its transcript, and would fail for ever.
  const lost = failure?.kind === "agent_error" || failure?.kind === "envelope_error";
  return session.resume && !lost ? session : undefined;
}

/** The run that an action needs, if it needs one. */
export function createNextRun(
  invocation: Invocation,
  strategy: AttemptStrategy,
  attempt: Attempt,
  action: NextAction,
): Run | undefined {
  const { run: last } = lastRound(attempt);
  const parent = runHeadCommit(last);
  if (action.type === "check") {
    const job = deriveCheckJob(last.job, strategy, Math.min(strategy.checkTimeoutMs, action.leftMs));
    return newRun(invocation, job, { parent, checkOf: last.id });
  }
  if (action.type !== "repair" && action.type !== "escalate") return undefined;
  const job = { ...last.job, skill: (invocation.job as AgentJob).skill, timeoutMs: action.leftMs };
  const fields = { parent, place: action.place, cause: action.cause.id };
  if (action.type === "escalate") {
    // A new session, since one model's reasoning and signatures mean nothing to another.
    const model = strategy.escalate[action.place.escalation - 1] as string;
    return newRun(invocation, { ...job, model }, { ...fields, arrivedAt: Date.now() });
  }
  const session = findBuiltInAgent(last.job) && resumableSession(last);
  // A session that goes on has already invoked its skill.
  return newRun(invocation, session ? { ...job, skill: undefined } : job, fields, session);
}

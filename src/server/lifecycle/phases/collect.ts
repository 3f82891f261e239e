import { rmSync } from "node:fs";
import type { AgentEventSummary } from "../../../agents/agent.js";
import { findBuiltInAgent } from "../../../agents/find-agent.js";
import type { CollectedChanges, SandboxExit } from "../../../contract/internal/launcher-api.js";
import { hasFreeSpace } from "../../../service/free-space.js";
import { writeFileDurably } from "../../../util/files.js";
import { formatBytes, KIB } from "../../../util/units.js";
import { validateAnswerJson } from "../../json-schema/validator.js";
import { roundCommitMessage } from "../../merging/commit-message.js";
import { parseNewOutput, resumeOutputParser } from "../../run-files/agent-output-parser.js";
import { fileModifiedAt, readTextSlice } from "../../run-files/read-slice.js";
import { type Attempt, groupRunsIntoAttempts, lastCollectedRun } from "../../store/attempt-rounds.js";
import type { AgentJob, Run } from "../../store/records.js";
import { classifyAgentFailure, SCHEMA_VIOLATION_FAILURE } from "../classify-failure.js";
import { isDiskFullError } from "../disk-full-errors.js";
import { findMergeRoundFailure } from "../rounds/judge-merge.js";
import { retryStep, retryWorkSavingStep } from "../step-retries.js";
import { conversationRef, errorToFailure, setRunPhase, type TaskContext } from "../task-context-helpers.js";
import { judgeCheckAndSaveResults } from "./judge-check.js";

const MAX_DETAIL_BYTES = 2 * KIB;
/** How much of the end of stderr an agent's own error report is looked for in. */
const MAX_REPORT_BYTES = 32 * KIB;

const NOTHING_COLLECTED: CollectedChanges = {
  changes: { files: 0, insertions: 0, deletions: 0 },
  diff_stat: "",
  left_out: [],
  flags: [],
  truncated: false,
  warnings: [],
};

/** Closes the agent's gateway socket, reads the rest of its output and works out whether it failed. */
async function readAgentOutcome(task: TaskContext, run: Run, job: AgentJob, end: SandboxExit): Promise<Partial<Run>> {
  const { layout, shutdown } = task;
  const ref = { invocation: task.id, run: run.id };
  const meter = await retryStep(task, shutdown, () => task.gateway("close_run", ref, shutdown));
  const parser = resumeOutputParser(task.store, task.config.limits, run.id, job);
  await parseNewOutput(parser, layout.runFile(run.id, "stdout"));
  parser.end();

  const { breach } = parser.state;
  const agent = findBuiltInAgent(job);
  const stderr = (tail: number): string => readTextSlice(layout.runFile(run.id, "stderr"), { tail }).text;
  const reading = agent && (agent.readStderr?.(parser.state.reading, stderr(MAX_REPORT_BYTES)) ?? parser.state.reading);
  const sessionChanged = run.session.resume && (reading?.sessionId ?? run.session.id) !== run.session.id;
  if (reading?.answer !== undefined) writeFileDurably(layout.runFile(run.id, "answer"), reading.answer);
  const stop = run.stop ?? (breach ? { kind: "stream_limit" as const, message: breach } : undefined);
  const { problem, last_reply: lastReply, waited_ms: waitedMs, repeating } = meter;
  const facts = { job, end, stop, problem, waitedMs, lastReply, repeating, reading, sessionChanged };
  const failure = classifyAgentFailure(facts);
  return {
    failure: failure && { kind: failure.kind, message: failure.message, reason: failure.reason },
    // A model server's log is already bounded, and its end matters most.
    detail:
      run.stop?.detail ??
      (failure && (failure.detail?.slice(0, MAX_DETAIL_BYTES) || stderr(MAX_DETAIL_BYTES) || undefined)),
    answerFile: reading ? "answer" : "stdout",
    reportedSession: sessionChanged ? undefined : reading?.sessionId,
    turns: agent?.lacksTurnLimit ? meter.usage.requests : reading?.turns,
    // A gateway that has lost its journal reports less than was stored.
    usage: meter.usage.total_tokens < run.usage.total_tokens ? run.usage : meter.usage,
    mends: meter.mends ?? run.mends,
    serving: meter.serving,
    lastRequestAt: meter.last_request_at,
    lastOutputAt: parser.position > 0 ? fileModifiedAt(layout.runFile(run.id, "stdout")) : undefined,
    ...(!failure && job.schema && (await validateStructuredAnswer(task, run, job.schema, reading))),
  };
}

async function recordOutcome(task: TaskContext, run: Run): Promise<Run> {
  const { job, end = { ended: "killed", out_of_memory: false } } = run;
  await retryStep(task, task.shutdown, () => task.launcher("remove_sandbox", { run: run.id }, task.shutdown));
  const outcome =
    job.type === "agent"
      ? await readAgentOutcome(task, run, job, end)
      : await judgeCheckAndSaveResults(task, run, job, end);
  return task.store.transaction(() => {
    task.store.parserStates.delete(run.id);
    return task.store.runs.update(run.id, { ...outcome, judged: true, token: undefined });
  });
}

/** Volumes may have a quota, so one that is never collected must not wait for a later run of the task to get its own. */
async function releaseVolume(task: TaskContext, run: Run): Promise<void> {
  if (task.config.executor !== "kubernetes") return;
  const request = { ...conversationRef(task), run: run.id, keep: false };
  // The end of the task removes it in any case, and logs a failure.
  await retryStep(task, task.shutdown, () => task.launcher("release_workspace", request, task.shutdown)).catch(() =>
    task.shutdown.throwIfAborted(),
  );
}

/** Confirms that the container is gone, stores the run's outcome and commits its files. */
export async function runCollectPhase(task: TaskContext, stored: Run): Promise<Run> {
  const run = stored.judged ? stored : await recordOutcome(task, stored);
  if (run.job.type === "check" || run.job.readOnly) await releaseVolume(task, run);
  if (run.job.type === "check") {
    rmSync(task.layout.runFile(run.id, "reports"), { force: true });
    return setRunPhase(task, run, "done");
  }
  if (run.job.readOnly) return setRunPhase(task, run, "done", { collected: NOTHING_COLLECTED });
  const invocation = task.store.invocations.get(task.id);
  const { base, branchBase, userTip, newBase, strategy } = invocation;
  const attempt = groupRunsIntoAttempts(task.store.runsOf(task.id))[run.place?.attempt ?? 0] as Attempt;
  const request = {
    ...conversationRef(task),
    run: run.id,
    parent: run.parent,
    since: base,
    branch_base: branchBase,
    user_tip: userTip,
    merge_parents: newBase?.conflicts ? ([newBase.tip, newBase.commit] as [string, string]) : undefined,
    protect: strategy?.protect,
    checks: strategy?.checks,
    earlier_extra_work: lastCollectedRun(attempt).collected?.extra_work,
    message: roundCommitMessage(invocation, run.job, run.cause !== undefined),
    date: Math.floor((run.enteredAt.collect ?? 0) / 1000),
  };
  const { keepWorkspace } = run.job;
  let didNotFit = false;
  const collect = (): Promise<CollectedChanges> => {
    const discard_ignored = !keepWorkspace && (didNotFit || !hasFreeSpace(task));
    return task.launcher("collect", { ...request, discard_ignored }, task.shutdown).catch((error) => {
      didNotFit ||= isDiskFullError(error);
      throw error;
    });
  };
  const outcome = await retryWorkSavingStep(task, collect).then(
    (collected) => ({ collected, failure: run.failure ?? findMergeRoundFailure(invocation, run, collected) }),
    (error) => ({ failure: errorToFailure(task, error, "repository") }),
  );
  return setRunPhase(task, run, "done", outcome);
}

/** Validates a finished run's answer against its schema. Valid JSON becomes the final answer. */
async function validateStructuredAnswer(
  { config, layout }: Pick<TaskContext, "config" | "layout">,
  { id: run, user }: Run,
  schema: string,
  reading: AgentEventSummary | undefined,
): Promise<Partial<Run>> {
  const { event_line: maxBytes, json_depth: maxDepth } = config.limits;
  const stdout = reading ? undefined : readTextSlice(layout.runFile(run, "stdout"), { offset: 0, maxBytes });
  if (stdout && stdout.size > maxBytes) {
    return { failure: SCHEMA_VIOLATION_FAILURE, detail: `the answer is over ${formatBytes(maxBytes)}` };
  }
  const text = stdout?.text ?? reading?.structured ?? reading?.answer ?? "";
  const checked = await validateAnswerJson(schema, text, maxDepth, user);
  if ("problem" in checked) return { failure: SCHEMA_VIOLATION_FAILURE, detail: checked.problem };
  writeFileDurably(layout.runFile(run, "answer"), checked.json);
  return { answerFile: "answer", structured: true };
}

import { findBuiltInAgent } from "../../../agents/find-agent.js";
import { sha256Hex } from "../../../util/digest.js";
import type { ModelServerError } from "../../model-servers/polling-and-retries.js";
import { slotRequestForRun } from "../../scheduler/pools-from-config.js";
import { listApplicableBatchCeilings } from "../../store/batch-ceilings.js";
import type { Run } from "../../store/records.js";
import { assertFreeSpace, isDiskFullError } from "../disk-full-errors.js";
import { monitorAgent } from "../monitors/agent-monitor.js";
import { DiskMonitor } from "../monitors/disk-monitor.js";
import { retryCleanupStep, retryStep } from "../step-retries.js";
import { conversationRef, errorToFailure, setRunPhase, type TaskContext, updateRun } from "../task-context-helpers.js";
import { ensureEnvironment } from "./ensure-environment.js";

/** A token outlives the deadline by this much, which covers the container's start. */
const TOKEN_MARGIN_MS = 60_000;

async function start(task: TaskContext, stored: Run): Promise<void> {
  const { id: run, job, session, token = "" } = stored;
  // Only a run that an older release prepared has no environment here.
  if (!stored.environment) await ensureEnvironment(task, stored);
  // The reserve may have been released since the run was prepared, and a new sandbox would use it up.
  if (await task.disk.isOutOfSpace()) assertFreeSpace(task);
  const ref = conversationRef(task);
  const sandbox = {
    ...ref,
    run,
    image: job.project?.image,
    services: job.project?.services,
    env: job.env,
    python_env: job.pythonEnv,
    timeout_ms: job.timeoutMs,
  };
  if (job.type === "check") {
    const tests = job.testReport === false ? undefined : { report: job.testReport, keep_going: job.keepGoing };
    await task.launcher("start_check", { ...sandbox, command: job.command, tests }, task.interrupt);
    return;
  }
  const servicesReadyMs = (job.project?.services ?? []).map((name) => task.config.services[name]?.ready_timeout ?? 0);
  const builtIn = findBuiltInAgent(job);
  const socket = {
    invocation: task.id,
    run,
    user: ref.user,
    model: job.model,
    token_sha256: sha256Hex(token),
    token_budget: job.tokenBudget,
    max_cost_usd: job.maxCostUsd,
    batches: listApplicableBatchCeilings(task.store, task.store.invocations.get(task.id)),
    max_turns: builtIn?.lacksTurnLimit ? job.maxTurns : undefined,
    // Another CLI may have a time limit of its own on a silent stream.
    hold_replies: builtIn && true,
    drop_old_media: builtIn && true,
    recovers_from_length: builtIn?.recoversFromLength,
  };
  const validMs = job.timeoutMs + task.config.limits.kill_grace + TOKEN_MARGIN_MS + Math.max(0, ...servicesReadyMs);
  // A cancel does not abort this call, or it could reach the gateway after the call that closes the socket.
  const openSocket = (): Promise<unknown> =>
    task.gateway("open_run", { ...socket, expires_at: Date.now() + validMs }, task.shutdown);
  const openedAt = Date.now();
  await openSocket();
  const agent = {
    agent: job.agent,
    model: job.model,
    token,
    first_run: session.firstRun,
    session_id: session.id,
    resume: session.resume,
    max_turns: job.maxTurns,
    use_guide: job.useGuide,
    read_only: job.readOnly && { review_base: job.readOnly.reviewBase },
    effort: job.effort,
    skill: job.skill,
    schema: job.schema,
  };
  await task.launcher("start_agent", { ...sandbox, ...agent }, task.interrupt);
  // On a cluster, copying a large repository can take minutes, and the deadline begins only afterwards.
  if (Date.now() - openedAt > TOKEN_MARGIN_MS / 2) await openSocket();
}

/** Stores a change unless the disk is full. The run must still be monitored then, so the change is kept in memory. */
function tryUpdateRun(task: TaskContext, run: Run, change: Partial<Run>): Run {
  try {
    updateRun(task, run, change);
  } catch (error) {
    if (!isDiskFullError(error)) throw error;
  }
  return { ...run, ...change };
}

/** Starts the sandbox unless it has been. A start that fails is recorded as the reason to stop. */
async function ensureStarted(task: TaskContext, run: Run): Promise<Run> {
  if (run.startedAt || run.stop) return run;
  try {
    await retryStep(task, task.interrupt, () => start(task, run));
  } catch (error) {
    task.shutdown.throwIfAborted();
    return task.interrupt.aborted ? run : tryUpdateRun(task, run, { stop: errorToFailure(task, error, "spawn") });
  }
  return tryUpdateRun(task, run, { startedAt: Date.now() });
}

function toRunFailure(failure: ModelServerError | undefined): Run["stop"] {
  return failure && { kind: "backend_unavailable", message: failure.message, detail: failure.detail };
}

/** Resolves with the limit that the run exceeded, or with undefined on a cancel or once `ended` fires. */
async function reasonToStop(task: TaskContext, run: Run, disk: DiskMonitor, ended: AbortSignal): Promise<Run["stop"]> {
  const decided = new AbortController();
  const stopped = AbortSignal.any([task.interrupt, ended, decided.signal]);
  if (run.stop || stopped.aborted) return run.stop;
  const monitors = [disk.watch(stopped)];
  if (run.job.type === "agent") {
    monitors.push(monitorAgent(task, run, run.job, stopped));
    monitors.push(task.modelLoader.waitForFailure(slotRequestForRun(run), stopped).then(toRunFailure));
  }
  return Promise.race(monitors).finally(() => decided.abort());
}

async function stopSandbox(task: TaskContext, { id: run, stop }: Run): Promise<void> {
  // During a grace period the sandbox would use up the space that collecting its work needs.
  const request = { run, at_once: stop?.kind === "disk_full" };
  await retryCleanupStep(task, () => task.launcher("stop_sandbox", request, task.shutdown));
}

/** Returns the limit for which the sandbox was stopped, if it was. */
async function stopWhenDue(task: TaskContext, run: Run, disk: DiskMonitor, ended: AbortSignal): Promise<Run["stop"]> {
  const stop = await reasonToStop(task, run, disk, ended);
  if (ended.aborted || task.shutdown.aborted) return run.stop;
  await stopSandbox(task, stop ? tryUpdateRun(task, run, { stop }) : run);
  return stop;
}

/** Starts the sandbox, monitors it, and stores how it ended. */
export async function runWorkPhase(task: TaskContext, stored: Run): Promise<Run> {
  await task.disk.fillReserve();
  const disk = new DiskMonitor(task, stored);
  const run = await task.disk.holdReserveUntil(ensureStarted(task, stored));
  // A start that was aborted or refused may still be going on in the launcher, so it has to be stopped.
  if (!run.startedAt) await stopSandbox(task, run);

  const finished = new AbortController();
  const signal = AbortSignal.any([task.shutdown, finished.signal]);
  const ending = retryStep(task, signal, () => task.launcher("wait_sandbox", { run: run.id }, signal));
  const [end, wanted] = await Promise.all([
    task.disk.holdReserveUntil(ending).finally(() => finished.abort()),
    run.startedAt ? stopWhenDue(task, run, disk, finished.signal) : run.stop,
  ]).finally(() => finished.abort());

  // If the sandbox ended by itself, a stop that came later is not the reason.
  const endedByItself = end.ended === "exit" || end.ended === "deadline";
  let stop = endedByItself ? await disk.explain(end) : wanted;
  // An agent may give up on a dead model server before the monitor has noticed.
  if (endedByItself && end.exit_code !== 0) {
    stop ??= toRunFailure(await task.modelLoader.checkForFailure(slotRequestForRun(run)));
  }
  const change = { end, startedAt: run.startedAt, stop };
  // This is retried here, since the reason is only in memory and a retry from the stored state would lose it.
  return retryStep(task, task.shutdown, async () => setRunPhase(task, run, "collect", change), isDiskFullError);
}

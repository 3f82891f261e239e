import { createHash } from "node:crypto";
import type { Failure } from "../../contract/errors.js";
import type { Run } from "../store/records.js";
import { conversationRef, type Drive, enterPhase, failureOf, persist, updateRun } from "./drive.js";
import { watchAgent } from "./watch.js";

/** A token outlives the deadline by this much, which covers the container's start. */
const TOKEN_MARGIN_MS = 60_000;

async function start(drive: Drive, { id: run, job, session, token = "" }: Run): Promise<void> {
  const ref = conversationRef(drive);
  const sandbox = { ...ref, run, env: job.env, timeout_ms: job.timeoutMs };
  if (job.type === "check") {
    await drive.launcher("start_check", { ...sandbox, command: job.command }, drive.halt);
    return;
  }
  const socket = {
    invocation: drive.id,
    run,
    user: ref.user,
    model: job.model,
    token_sha256: createHash("sha256").update(token).digest("hex"),
    token_budget: job.tokenBudget,
    expires_at: Date.now() + job.timeoutMs + drive.config.limits.kill_grace + TOKEN_MARGIN_MS,
  };
  // Not dropped on a cancel, or it could reach the gateway after the call that closes the socket.
  await drive.gateway("open_run", socket, drive.shutdown);
  const agent = {
    agent: job.agent,
    model: job.model,
    token,
    first_run: session.firstRun,
    session_id: session.id,
    resume: session.resume,
    max_turns: job.maxTurns,
    use_guide: job.useGuide,
  };
  await drive.launcher("start_agent", { ...sandbox, ...agent }, drive.halt);
}

/** Starts the sandbox unless it has been. A start that fails is recorded as the reason to stop. */
async function ensureStarted(drive: Drive, run: Run): Promise<Run> {
  if (run.startedAt || run.stop) return run;
  try {
    await persist(drive, drive.halt, () => start(drive, run));
  } catch (error) {
    drive.shutdown.throwIfAborted();
    return drive.halt.aborted ? run : updateRun(drive, run, { stop: failureOf(drive, error, "spawn") });
  }
  return updateRun(drive, run, { startedAt: Date.now() });
}

/** Resolves with nothing on a cancel or once `ended` fires, and with the limit that an agent broke. */
async function reasonToStop(drive: Drive, run: Run, ended: AbortSignal): Promise<Failure | undefined> {
  const over = AbortSignal.any([drive.halt, ended]);
  if (run.stop || over.aborted) return run.stop;
  if (run.job.type === "agent") return watchAgent(drive, run, run.job, over);
  return new Promise((resolve) => over.addEventListener("abort", () => resolve(undefined), { once: true }));
}

async function stopWhenDue(drive: Drive, run: Run, ended: AbortSignal): Promise<void> {
  const stop = await reasonToStop(drive, run, ended);
  if (ended.aborted || drive.shutdown.aborted) return;
  try {
    if (stop) updateRun(drive, run, { stop });
  } finally {
    // Also when the store cannot be written: on a full disk, stopping is what helps.
    await persist(drive, drive.shutdown, () => drive.launcher("stop_sandbox", { run: run.id }, drive.shutdown));
  }
}

/** The `work` phase: from the start of the sandbox until it has ended and that is stored. */
export async function work(drive: Drive, stored: Run): Promise<Run> {
  const run = await ensureStarted(drive, stored);
  // A start that was dropped or refused may still be under way in the launcher; only a stop settles that.
  if (!run.startedAt) await stopWhenDue(drive, run, new AbortController().signal);

  const finished = new AbortController();
  const signal = AbortSignal.any([drive.shutdown, finished.signal]);
  const ending = persist(drive, signal, () => drive.launcher("wait_sandbox", { run: run.id }, signal));
  const [end] = await Promise.all([
    ending.finally(() => finished.abort()),
    run.startedAt && stopWhenDue(drive, run, finished.signal),
  ]).finally(() => finished.abort());
  return enterPhase(drive, run, "collect", { end });
}

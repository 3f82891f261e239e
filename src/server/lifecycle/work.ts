import { createHash } from "node:crypto";
import { findBuiltInAgent } from "../../agents/index.js";
import type { Failure } from "../../contract/errors.js";
import type { Run } from "../store/records.js";
import { backendLoss, watchBackend } from "./backend-watch.js";
import { DiskWatch } from "./disk-watch.js";
import { conversationRef, type Drive, enterPhase, failureOf, isAway, persist, updateRun } from "./drive.js";
import { readyEnvironment } from "./environment.js";
import { isFull } from "./room.js";
import { watchAgent } from "./watch.js";

/** A token outlives the deadline by this much, which covers the container's start. */
const TOKEN_MARGIN_MS = 60_000;

async function start(drive: Drive, stored: Run): Promise<void> {
  const { id: run, job, session, token = "" } = stored;
  // Only a run that was prepared in format 1 lacks its environment here.
  if (!stored.environment) await readyEnvironment(drive, stored);
  const ref = conversationRef(drive);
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
    await drive.launcher("start_check", { ...sandbox, command: job.command }, drive.halt);
    return;
  }
  const servicesReadyMs = (job.project?.services ?? []).map((name) => drive.config.services[name]?.ready_timeout ?? 0);
  const socket = {
    invocation: drive.id,
    run,
    user: ref.user,
    model: job.model,
    token_sha256: createHash("sha256").update(token).digest("hex"),
    token_budget: job.tokenBudget,
    max_cost_usd: job.maxCostUsd,
    max_turns: findBuiltInAgent(job.agent)?.lacksTurnLimit ? job.maxTurns : undefined,
    expires_at:
      Date.now() + job.timeoutMs + drive.config.limits.kill_grace + TOKEN_MARGIN_MS + Math.max(0, ...servicesReadyMs),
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
    effort: job.effort,
    skill: job.skill,
    schema: job.schema,
  };
  await drive.launcher("start_agent", { ...sandbox, ...agent }, drive.halt);
}

/** Stores a change if the disk has room for it. Supervision must go on either way, so the run carries it meanwhile. */
function note(drive: Drive, run: Run, change: Partial<Run>): Run {
  try {
    updateRun(drive, run, change);
  } catch (error) {
    if (!isFull(error)) throw error;
  }
  return { ...run, ...change };
}

/** Starts the sandbox unless it has been. A start that fails is recorded as the reason to stop. */
async function ensureStarted(drive: Drive, run: Run): Promise<Run> {
  if (run.startedAt || run.stop) return run;
  try {
    await persist(drive, drive.halt, () => start(drive, run));
  } catch (error) {
    drive.shutdown.throwIfAborted();
    return drive.halt.aborted ? run : note(drive, run, { stop: failureOf(drive, error, "spawn") });
  }
  return note(drive, run, { startedAt: Date.now() });
}

/** Resolves with nothing on a cancel or once `ended` fires, and with the limit that the run broke. */
async function reasonToStop(drive: Drive, run: Run, disk: DiskWatch, ended: AbortSignal): Promise<Failure | undefined> {
  const decided = new AbortController();
  const over = AbortSignal.any([drive.halt, ended, decided.signal]);
  if (run.stop || over.aborted) return run.stop;
  const watches = [
    disk.watch(over),
    ...(run.job.type === "agent" ? [watchAgent(drive, run, run.job, over), watchBackend(drive, run, over)] : []),
  ];
  return Promise.race(watches).finally(() => decided.abort());
}

async function stopSandbox(drive: Drive, { id: run, stop }: Run): Promise<void> {
  // A grace would be spent on filling the room that collection needs.
  const request = { run, at_once: stop?.kind === "disk_full" };
  const step = (): Promise<unknown> => drive.launcher("stop_sandbox", request, drive.shutdown);
  await persist(drive, drive.shutdown, step, (error) => isAway(error) || isFull(error));
}

/** Returns the limit for which the sandbox was stopped, if it was. */
async function stopWhenDue(drive: Drive, run: Run, disk: DiskWatch, ended: AbortSignal): Promise<Failure | undefined> {
  const stop = await reasonToStop(drive, run, disk, ended);
  if (ended.aborted || drive.shutdown.aborted) return run.stop;
  await stopSandbox(drive, stop ? note(drive, run, { stop }) : run);
  return stop;
}

/** The `work` phase: from the start of the sandbox until it has ended and that is stored. */
export async function work(drive: Drive, stored: Run): Promise<Run> {
  const disk = new DiskWatch(drive, stored);
  const run = await ensureStarted(drive, stored);
  // A start that was dropped or refused may still be under way in the launcher; only a stop settles that.
  if (!run.startedAt) await stopSandbox(drive, run);

  const finished = new AbortController();
  const signal = AbortSignal.any([drive.shutdown, finished.signal]);
  const ending = persist(drive, signal, () => drive.launcher("wait_sandbox", { run: run.id }, signal));
  const [end, wanted] = await Promise.all([
    ending.finally(() => finished.abort()),
    run.startedAt ? stopWhenDue(drive, run, disk, finished.signal) : run.stop,
  ]).finally(() => finished.abort());

  // A stop that came too late, as when the launcher was away, is not why the sandbox ended.
  const endedByItself = end.ended === "exit" || end.ended === "deadline";
  const stop = endedByItself ? ((await disk.explain(end)) ?? (await backendLoss(drive, run, end))) : wanted;
  const change = { end, startedAt: run.startedAt, stop };
  // Repeated here, since a new attempt from the store would no longer know the reason.
  return persist(drive, drive.shutdown, async () => enterPhase(drive, run, "collect", change), isFull);
}

import { setTimeout as sleep } from "node:timers/promises";
import { type Failure, hasCode, isFailureKind, toAgentboxError } from "../../contract/errors.js";
import type { Warning } from "../../contract/public/results.js";
import type { ServerContext } from "../context.js";
import type { Run, RunPhase } from "../store/records.js";

/** One invocation as its driver sees it. */
export interface Drive extends ServerContext {
  id: string;
  /** Whether an earlier server accepted it, which may have been of another version. */
  inherited?: boolean;
  /** Fires when the server stops. All work is taken up again by the next one. */
  shutdown: AbortSignal;
  /** Fires when the invocation or this run of it is cancelled, and when the server stops. */
  halt: AbortSignal;
}

const FIRST_RETRY_MS = 50;
const LONGEST_RETRY_MS = 2000;

/** Whether the launcher, the gateway or the engine is away. That fails nothing: the step is tried again. */
export function isAway(error: unknown): boolean {
  return hasCode(error, "daemon_unavailable", "engine_unavailable");
}

/**
 * Repeats a step, which must be safe to repeat, for as long as it throws an error that `retryOn` accepts.
 * Meanwhile that error is the invocation's wait reason.
 */
export async function persist<T>(
  drive: Drive,
  signal: AbortSignal,
  step: () => Promise<T>,
  retryOn: (error: unknown) => boolean = isAway,
): Promise<T> {
  for (let delayMs = FIRST_RETRY_MS; ; delayMs = Math.min(2 * delayMs, LONGEST_RETRY_MS)) {
    signal.throwIfAborted();
    try {
      return await step();
    } catch (error) {
      // After an upgrade, the new images may not be built yet.
      const lacksImage = drive.inherited && hasCode(error, "agent_unavailable");
      if (signal.aborted || !(retryOn(error) || lacksImage)) throw error;
      const { message, code } = toAgentboxError(error);
      if (delayMs === FIRST_RETRY_MS) drive.log.warn({ err: code === "internal" ? error : undefined }, message);
      drive.board.setWaitReason(drive.id, message);
    }
    await sleep(delayMs, undefined, { signal }).finally(() => drive.board.setWaitReason(drive.id, undefined));
  }
}

/** The failure that a step's error stands for. One with no kind of its own takes the step's. */
export function failureOf(drive: Drive, error: unknown, kind: Failure["kind"]): Failure {
  drive.shutdown.throwIfAborted();
  const { code, message } = toAgentboxError(error);
  if (code === "internal") drive.log.error({ err: error }, "a step failed");
  return { kind: isFailureKind(code) ? code : kind, message };
}

export function updateRun(drive: Drive, run: Run, change: Partial<Run>): Run {
  const updated = drive.store.runs.update(run.id, change);
  drive.board.changed(drive.id);
  return updated;
}

export function enterPhase(drive: Drive, run: Run, phase: RunPhase, change: Partial<Run> = {}): Run {
  const dropped = (phase === "done" && drive.halt.aborted && !drive.shutdown.aborted) || undefined;
  return updateRun(drive, run, { ...change, phase, dropped, enteredAt: { ...run.enteredAt, [phase]: Date.now() } });
}

/** Adds warnings, each once however often its step is repeated. */
export function addWarnings({ store, id }: Drive, added: Warning[]): void {
  const { warnings } = store.invocations.get(id);
  const fresh = added.filter((warning) => !warnings.some(({ message }) => message === warning.message));
  if (fresh.length > 0) store.invocations.update(id, { warnings: [...warnings, ...fresh] });
}

/** The conversation, as the launcher's calls name it. */
export function conversationRef({ store, id }: Drive): { user: string; handle: string } {
  const { user, handle } = store.invocations.get(id);
  return { user, handle };
}

/** The user's HEAD when the conversation began, whose branch names the launcher's cached copy of the repository. */
export function trustedHead({ store, id }: Drive): { commit: string; branch: string } | undefined {
  const { trusted, headBranch } = store.conversations.get(store.invocations.get(id).handle);
  return trusted && headBranch ? { commit: trusted, branch: headBranch } : undefined;
}

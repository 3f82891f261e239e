import { setTimeout as sleep } from "node:timers/promises";
import { type Failure, hasCode, isFailureKind, isUnavailable, toAgentboxError } from "../../contract/errors.js";
import type { Warning } from "../../contract/public/results.js";
import type { ServerContext } from "../context.js";
import type { Run, RunPhase } from "../store/records.js";

/** One invocation as its driver sees it. */
export interface TaskContext extends ServerContext {
  id: string;
  /** Whether an earlier server accepted it, which may have been of another version. */
  recovered?: boolean;
  /** Fires when the server stops. All work is taken up again by the next one. */
  shutdown: AbortSignal;
  /** Fires when the invocation or this run of it is cancelled, and when the server stops. */
  interrupt: AbortSignal;
}

const FIRST_RETRY_MS = 50;
const LONGEST_RETRY_MS = 2000;

/**
 * Repeats a step, which must be safe to repeat, for as long as it throws an error that `retryOn` accepts.
 * Meanwhile that error is the invocation's wait reason.
 */
export async function retryStep<T>(
  task: TaskContext,
  signal: AbortSignal,
  step: () => Promise<T>,
  retryOn: (error: unknown) => boolean = isUnavailable,
): Promise<T> {
  for (let delayMs = FIRST_RETRY_MS; ; delayMs = Math.min(2 * delayMs, LONGEST_RETRY_MS)) {
    signal.throwIfAborted();
    try {
      return await step();
    } catch (error) {
      // After an upgrade, the new images may not be built yet.
      const lacksImage = task.recovered && hasCode(error, "agent_unavailable");
      if (signal.aborted || !(retryOn(error) || lacksImage)) throw error;
      const { message, code } = toAgentboxError(error);
      if (delayMs === FIRST_RETRY_MS) task.log.warn({ err: code === "internal" ? error : undefined }, message);
      task.events.setWaitReason(task.id, message);
    }
    await sleep(delayMs, undefined, { signal }).finally(() => task.events.setWaitReason(task.id, undefined));
  }
}

/** The failure that a step's error stands for. One with no kind of its own takes the step's. */
export function errorToFailure(task: TaskContext, error: unknown, kind: Failure["kind"]): Failure {
  task.shutdown.throwIfAborted();
  const { code, message } = toAgentboxError(error);
  if (code === "internal") task.log.error({ err: error }, "a step failed");
  return { kind: isFailureKind(code) ? code : kind, message };
}

export function updateRun(task: TaskContext, run: Run, change: Partial<Run>): Run {
  const updated = task.store.runs.update(run.id, change);
  task.events.changed(task.id);
  return updated;
}

export function enterPhase(task: TaskContext, run: Run, phase: RunPhase, change: Partial<Run> = {}): Run {
  const dropped = (phase === "done" && task.interrupt.aborted && !task.shutdown.aborted) || undefined;
  return updateRun(task, run, { ...change, phase, dropped, enteredAt: { ...run.enteredAt, [phase]: Date.now() } });
}

/** Adds warnings, each once however often its step is repeated. */
export function addWarnings({ store, id }: TaskContext, added: Warning[]): void {
  const { warnings } = store.invocations.get(id);
  const fresh = added.filter((warning) => !warnings.some(({ message }) => message === warning.message));
  if (fresh.length > 0) store.invocations.update(id, { warnings: [...warnings, ...fresh] });
}

/** The conversation, as the launcher's calls name it. */
export function conversationRef({ store, id }: TaskContext): { user: string; handle: string } {
  const { user, handle } = store.invocations.get(id);
  return { user, handle };
}

/** The user's HEAD when the conversation began, whose branch names the launcher's cached copy of the repository. */
export function userHeadAtStart({ store, id }: TaskContext): { commit: string; branch: string } | undefined {
  const { trusted, headBranch } = store.conversations.get(store.invocations.get(id).handle);
  return trusted && headBranch ? { commit: trusted, branch: headBranch } : undefined;
}

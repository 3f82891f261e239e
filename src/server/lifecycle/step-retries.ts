import { setTimeout as sleep } from "node:timers/promises";
import { hasCode, isUnavailable, toAgentboxError } from "../../contract/errors.js";
import { backoffMs, retry } from "../../util/retry.js";
import { assertFreeSpace, hasFreeSpace, isDiskFullError } from "./free-disk-space.js";
import type { TaskContext } from "./task-context-helpers.js";

const FIRST_RETRY_MS = 50;
const LONGEST_RETRY_MS = 2000;
const SAVE_WORK_RETRIES = 3;
const SAVE_WORK_RETRY_MS = 1000;

type RetryContext = Pick<TaskContext, "id" | "log" | "events" | "recovered" | "shutdown" | "config" | "layout">;

/**
 * Repeats a step, which must be safe to repeat, for as long as it throws an error that `retryOn` accepts.
 * Between tries, callers see that error as the invocation's wait reason.
 */
export function retryStep<T>(
  { id, log, events, recovered }: RetryContext,
  signal: AbortSignal,
  step: () => Promise<T>,
  retryOn: (error: unknown) => boolean = isUnavailable,
): Promise<T> {
  return retry(step, {
    signal,
    delayMs: (error, failures) => {
      // After an upgrade, the new images may not be built yet.
      const lacksImage = recovered && hasCode(error, "agent_unavailable");
      if (!retryOn(error) && !lacksImage) return undefined;
      const { message, code } = toAgentboxError(error);
      if (failures === 1) log.warn({ err: code === "internal" ? error : undefined }, message);
      events.setWaitReason(id, message);
      return backoffMs(failures, FIRST_RETRY_MS, LONGEST_RETRY_MS);
    },
    wait: (delayMs) => sleep(delayMs, undefined, { signal }).finally(() => events.setWaitReason(id, undefined)),
  });
}

/** Repeats a step after any error. */
export function retryUntilShutdown<T>(task: RetryContext, step: () => Promise<T>): Promise<T> {
  return retryStep(task, task.shutdown, step, () => true);
}

/** For a step that frees space. It cannot wait for `limits.free_space`, which may be reached only through it. */
export function retryCleanupStep<T>(task: RetryContext, step: () => Promise<T>): Promise<T> {
  return retryStep(task, task.shutdown, step, (error) => isUnavailable(error) || isDiskFullError(error));
}

export function waitForFreeSpace(task: RetryContext, signal: AbortSignal): Promise<void> {
  return retryStep(task, signal, async () => assertFreeSpace(task), isDiskFullError);
}

/**
 * Repeats a step that found the disk full, once there is free space again. If there was enough both before and after
 * the step, it is too large or writes to another disk, so its error is thrown.
 */
export function retryOnFullDisk<T>(task: RetryContext, signal: AbortSignal, step: () => Promise<T>): Promise<T> {
  let hadSpace = false;
  const tryStep = (): Promise<T> => {
    hadSpace = hasFreeSpace(task);
    return step();
  };
  return retry(tryStep, {
    delayMs: (error) => (isDiskFullError(error) && !(hadSpace && hasFreeSpace(task)) ? 0 : undefined),
    wait: () => waitForFreeSpace(task, signal),
  });
}

/**
 * For a step that brings an agent's work to its branch, which must not fail lightly. It also waits for free space and
 * for a missing image, and is repeated a few times after the errors of an engine that is shutting down.
 */
export function retryWorkSavingStep<T>(task: RetryContext, step: () => Promise<T>): Promise<T> {
  const signal = task.shutdown;
  const canWait = (error: unknown): boolean => isUnavailable(error) || hasCode(error, "agent_unavailable");
  return retry(() => retryOnFullDisk(task, signal, () => retryStep(task, signal, step, canWait)), {
    signal,
    delayMs: (error, failures) =>
      failures <= SAVE_WORK_RETRIES && hasCode(error, "spawn", "internal") ? SAVE_WORK_RETRY_MS : undefined,
  });
}

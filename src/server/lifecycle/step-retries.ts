import { setTimeout as sleep } from "node:timers/promises";
import { hasCode, isDaemonOrEngineUnavailable, toAgentboxError } from "../../contract/errors.js";
import { hasFreeSpace } from "../../service/free-space.js";
import { backoffMs, retry } from "../../util/retry.js";
import { assertFreeSpace, isDiskFullError } from "./disk-full-errors.js";
import type { TaskContext } from "./task-context-helpers.js";

const FIRST_RETRY_MS = 50;
const LONGEST_RETRY_MS = 2000;
const SAVE_WORK_RETRIES = 3;
const SAVE_WORK_RETRY_MS = 1000;
/** After an upgrade, the new images may not be built yet. An image that was deleted never comes, so the wait ends. */
const IMAGE_WAIT_MS = 60 * 60_000;
/** How long a task waits for free space. One that has files may itself be what holds the space. */
export const SPACE_WAIT_MS = { withoutFiles: 60 * 60_000, withFiles: 30_000 };

export type RetryContext = Pick<
  TaskContext,
  "id" | "log" | "events" | "recovered" | "shutdown" | "config" | "layout" | "disk"
>;

/**
 * Repeats a step, which must be safe to repeat, for as long as it throws an error that `retryOn` accepts.
 * Between tries, callers see that error as the invocation's wait reason.
 */
export function retryStep<T>(
  { id, log, events, recovered, disk }: RetryContext,
  signal: AbortSignal,
  step: () => Promise<T>,
  retryOn: (error: unknown) => boolean = isDaemonOrEngineUnavailable,
): Promise<T> {
  let lacksImageSince: number | undefined;
  return retry(step, {
    signal,
    delayMs: async (error, failures) => {
      if (!retryOn(error)) {
        if (!recovered || !hasCode(error, "agent_unavailable")) return undefined;
        lacksImageSince ??= Date.now();
        if (Date.now() - lacksImageSince >= IMAGE_WAIT_MS) return undefined;
      }
      const { message, code } = toAgentboxError(error);
      if (code === "disk_full") await disk.reclaim();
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
  return retryStep(task, task.shutdown, step, (error) => isDaemonOrEngineUnavailable(error) || isDiskFullError(error));
}

/** Fails as `disk_full` if the disk stays below `limits.free_space` for `waitMs`. */
export async function waitForFreeSpace(task: RetryContext, signal: AbortSignal, waitMs: number): Promise<void> {
  await task.disk.reclaim();
  const giveUpAt = Date.now() + waitMs;
  const canWait = (error: unknown): boolean => isDiskFullError(error) && Date.now() < giveUpAt;
  return retryStep(task, signal, async () => assertFreeSpace(task), canWait);
}

/**
 * Repeats a step that found the disk full: once without the caches, and once more after a wait for free space. If there
 * was enough both before and after the second try, the step is too large or writes to another disk.
 */
export function retryOnFullDisk<T>(task: RetryContext, signal: AbortSignal, step: () => Promise<T>): Promise<T> {
  let hadSpace = false;
  const tryStep = (): Promise<T> => {
    hadSpace = hasFreeSpace(task);
    return step();
  };
  const delayMs = async (error: unknown, failures: number): Promise<number | undefined> => {
    if (!isDiskFullError(error)) return undefined;
    if (failures === 1) await task.disk.emptyCaches();
    else if (failures > 2 || (hadSpace && hasFreeSpace(task))) return undefined;
    // The step may fit in less, so it is tried after the wait in any case.
    else await waitForFreeSpace(task, signal, SPACE_WAIT_MS.withFiles).catch(() => signal.throwIfAborted());
    return 0;
  };
  return retry(tryStep, { delayMs });
}

/**
 * For a step that brings an agent's work to its branch, which must not fail lightly. It also waits for free space and
 * for a missing image, and is repeated a few times after the errors of an engine that is shutting down.
 */
export function retryWorkSavingStep<T>(task: RetryContext, step: () => Promise<T>): Promise<T> {
  const signal = task.shutdown;
  const canWait = (error: unknown): boolean =>
    isDaemonOrEngineUnavailable(error) || hasCode(error, "agent_unavailable");
  return retry(() => retryOnFullDisk(task, signal, () => retryStep(task, signal, step, canWait)), {
    signal,
    delayMs: (error, failures) =>
      failures <= SAVE_WORK_RETRIES && hasCode(error, "spawn", "internal") ? SAVE_WORK_RETRY_MS : undefined,
  });
}

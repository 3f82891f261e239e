import { setTimeout as sleep } from "node:timers/promises";
import { AgentboxError, hasCode, isUnavailable, toAgentboxError } from "../../contract/errors.js";
import type { ServiceContext } from "../../service/service.js";
import { diskSpace } from "../../util/disk-space.js";
import { formatBytes } from "../../util/units.js";
import { retryStep, type TaskContext } from "./task-context.js";

const SPARE_ATTEMPTS = 3;
const SPARE_ATTEMPT_DELAY_MS = 1000;

export function isDiskFullError(error: unknown): boolean {
  return toAgentboxError(error).code === "disk_full";
}

export function hasFreeSpace({ config, layout }: ServiceContext): boolean {
  return diskSpace(layout.dataDir).usableBytes >= config.limits.free_space;
}

export function lowDiskSpaceMessage({ config }: ServiceContext): string {
  return `The disk that holds data_dir has less than ${formatBytes(config.limits.free_space)} free, or too few inodes; free some space, or lower limits.free_space.`;
}

export function assertFreeSpace(context: ServiceContext): void {
  if (!hasFreeSpace(context)) throw new AgentboxError("disk_full", lowDiskSpaceMessage(context));
}

export function waitForFreeSpace(task: TaskContext, signal: AbortSignal): Promise<void> {
  return retryStep(task, signal, async () => assertFreeSpace(task), isDiskFullError);
}

/**
 * Repeats a step that found the disk full, each time once the floor is met again. One that fails although the floor
 * was met before and after does not fit at all, or writes to another disk: that error is thrown.
 */
export async function retryOnFullDisk<T>(task: TaskContext, signal: AbortSignal, step: () => Promise<T>): Promise<T> {
  for (;;) {
    const hadRoom = hasFreeSpace(task);
    try {
      return await step();
    } catch (error) {
      if (!isDiskFullError(error) || (hadRoom && hasFreeSpace(task))) throw error;
    }
    await waitForFreeSpace(task, signal);
  }
}

/**
 * Runs a step that brings an agent's work to its branch, and so is given up last of all. It also waits for room and
 * for a missing image, and outlasts the errors of an engine that is going down.
 */
export async function retryToSaveWork<T>(task: TaskContext, step: () => Promise<T>): Promise<T> {
  const { shutdown: signal } = task;
  const canWait = (error: unknown): boolean => isUnavailable(error) || hasCode(error, "agent_unavailable");
  for (let spare = SPARE_ATTEMPTS; ; spare--) {
    try {
      return await retryOnFullDisk(task, signal, () => retryStep(task, signal, step, canWait));
    } catch (error) {
      if (spare === 0 || !hasCode(error, "spawn", "internal")) throw error;
    }
    await sleep(SPARE_ATTEMPT_DELAY_MS, undefined, { signal });
  }
}

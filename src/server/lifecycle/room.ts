import { setTimeout as sleep } from "node:timers/promises";
import { AgentboxError, hasCode, toAgentboxError } from "../../contract/errors.js";
import type { ServiceContext } from "../../service/service.js";
import { diskSpace } from "../../util/disk-space.js";
import { formatBytes } from "../../util/units.js";
import { type Drive, isAway, persist } from "./drive.js";

const SPARE_ATTEMPTS = 3;
const SPARE_ATTEMPT_DELAY_MS = 1000;

export function isFull(error: unknown): boolean {
  return toAgentboxError(error).code === "disk_full";
}

export function hasRoom({ config, layout }: ServiceContext): boolean {
  return diskSpace(layout.dataDir).usableBytes >= config.limits.free_space;
}

export function noRoomSentence({ config }: ServiceContext): string {
  return `The disk that holds data_dir has less than ${formatBytes(config.limits.free_space)} free, or too few inodes; free some space, or lower limits.free_space.`;
}

export function requireRoom(context: ServiceContext): void {
  if (!hasRoom(context)) throw new AgentboxError("disk_full", noRoomSentence(context));
}

export function untilRoom(drive: Drive, signal: AbortSignal): Promise<void> {
  return persist(drive, signal, async () => requireRoom(drive), isFull);
}

/**
 * Repeats a step that found the disk full, each time once the floor is met again. One that fails although the floor
 * was met before and after does not fit at all, or writes to another disk: that error is thrown.
 */
export async function withRoom<T>(drive: Drive, signal: AbortSignal, step: () => Promise<T>): Promise<T> {
  for (;;) {
    const hadRoom = hasRoom(drive);
    try {
      return await step();
    } catch (error) {
      if (!isFull(error) || (hadRoom && hasRoom(drive))) throw error;
    }
    await untilRoom(drive, signal);
  }
}

/**
 * Runs a step that brings an agent's work to its branch, and so is given up last of all. It also waits for room and
 * for a missing image, and outlasts the errors of an engine that is going down.
 */
export async function salvage<T>(drive: Drive, step: () => Promise<T>): Promise<T> {
  const { shutdown: signal } = drive;
  const canWait = (error: unknown): boolean => isAway(error) || hasCode(error, "agent_unavailable");
  for (let spare = SPARE_ATTEMPTS; ; spare--) {
    try {
      return await withRoom(drive, signal, () => persist(drive, signal, step, canWait));
    } catch (error) {
      if (spare === 0 || !hasCode(error, "spawn", "internal")) throw error;
    }
    await sleep(SPARE_ATTEMPT_DELAY_MS, undefined, { signal });
  }
}

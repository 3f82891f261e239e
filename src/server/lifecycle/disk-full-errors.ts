import { AgentboxError, type Failure, toAgentboxError } from "../../contract/errors.js";
import { type DiskSettings, hasFreeSpace } from "../../service/free-space.js";
import { formatBytes } from "../../util/units.js";

export function isDiskFullError(error: unknown): boolean {
  return toAgentboxError(error).code === "disk_full";
}

export function lowDiskSpaceFailure({ config }: DiskSettings): Failure {
  const message = `The disk that holds data_dir has less than ${formatBytes(config.limits.free_space)} free, or too few inodes; free some space (agentbox gc --older-than 0 removes the files of ended tasks), or lower limits.free_space.`;
  return { kind: "disk_full", message };
}

export function assertFreeSpace(settings: DiskSettings): void {
  if (!hasFreeSpace(settings)) throw new AgentboxError("disk_full", lowDiskSpaceFailure(settings).message);
}

import { AgentboxError, type Failure, toAgentboxError } from "../../contract/errors.js";
import type { ServiceContext } from "../../service/start-service.js";
import { diskSpace } from "../../util/disk-space.js";
import { formatBytes } from "../../util/units.js";

type DiskSettings = Pick<ServiceContext, "config" | "layout">;

export function isDiskFullError(error: unknown): boolean {
  return toAgentboxError(error).code === "disk_full";
}

export function hasFreeSpace({ config, layout }: DiskSettings): boolean {
  return diskSpace(layout.dataDir).usableBytes >= config.limits.free_space;
}

export function lowDiskSpaceFailure({ config }: DiskSettings): Failure {
  const message = `The disk that holds data_dir has less than ${formatBytes(config.limits.free_space)} free, or too few inodes; free some space, or lower limits.free_space.`;
  return { kind: "disk_full", message };
}

export function assertFreeSpace(settings: DiskSettings): void {
  if (!hasFreeSpace(settings)) throw new AgentboxError("disk_full", lowDiskSpaceFailure(settings).message);
}

import { diskSpace } from "../util/disk-space.js";
import { diskReserveBytes } from "./disk-reserve.js";
import type { ServiceContext } from "./start-service.js";

export type DiskSettings = Pick<ServiceContext, "config" | "layout">;

/** How far the disk is below `limits.free_space`. The reserve counts as free. */
export function freeSpaceShortfallBytes({ config, layout }: DiskSettings): number {
  const missing = config.limits.free_space - diskSpace(layout.dataDir).usableBytes;
  return missing > 0 ? Math.max(0, missing - diskReserveBytes(layout)) : 0;
}

/** How much can be written before the disk is below `limits.free_space`. */
export function spareBytes({ config, layout }: DiskSettings): number {
  return Math.max(0, diskSpace(layout.dataDir).usableBytes + diskReserveBytes(layout) - config.limits.free_space);
}

export function hasFreeSpace(settings: DiskSettings): boolean {
  return freeSpaceShortfallBytes(settings) === 0;
}

import { setFlagsFromString } from "node:v8";

/**
 * V8 enlarges its young generation while modules load, and a process that then waits for months keeps those 10 MiB.
 * Call this before loading them. It is set here so that it holds under any service manager.
 */
export function keepYoungHeapSmall(): void {
  setFlagsFromString("--semi-space-growth-factor=1");
}

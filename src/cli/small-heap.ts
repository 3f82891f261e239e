import { setFlagsFromString } from "node:v8";

/** Call this before a long-lived process loads its modules. The flags are set here to hold under any service manager. */
export function keepHeapSmall(service: string | undefined): void {
  // V8 enlarges its young generation while modules load, and a process that then waits for months keeps those 10 MiB.
  setFlagsFromString("--semi-space-growth-factor=1");
  // What outlives so small a generation, such as a flood of long events, must then be collected sooner.
  setFlagsFromString("--optimize-for-size");
  // The optimising compiler costs 10 MiB more, and pays only in the gateway, which works through every byte of a request.
  if (service !== "gateway") setFlagsFromString("--no-opt");
}

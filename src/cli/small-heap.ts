import { setFlagsFromString } from "node:v8";

/** Call this before a long-lived process loads its modules. The flags are set here to hold under any service manager. */
export function keepHeapSmall(service: string | undefined): void {
  // The gateway works through every byte of a request, and these flags would more than double its CPU time.
  if (service === "gateway") return;
  // V8 enlarges its young generation while modules load, and a process that then waits for months keeps those 10 MiB.
  setFlagsFromString("--semi-space-growth-factor=1");
  // What outlives so small a generation, such as a flood of long events, must then be collected sooner.
  setFlagsFromString("--optimize-for-size");
  // The optimising compiler costs 10 MiB more.
  setFlagsFromString("--no-opt");
}

import { setFlagsFromString } from "node:v8";

const REST_MS = 10_000;
const MAX_BUSY_SHARE = 0.02;
const WORTH_BYTES = 4 * 2 ** 20;

/** Gives back what a busy spell took, once it is over. V8 by itself may keep it for minutes. */
function shrinkAtRest(): void {
  let before = performance.eventLoopUtilization();
  let restingBytes = process.memoryUsage.rss();
  setInterval(async () => {
    const { utilization } = performance.eventLoopUtilization(before);
    before = performance.eventLoopUtilization();
    if (utilization > MAX_BUSY_SHARE || process.memoryUsage.rss() < restingBytes + WORTH_BYTES) return;
    if (!process.features.inspector) return;
    // Only this collection also shrinks the young generation. The session is within the process, and opens no port.
    const session = new (await import("node:inspector/promises")).Session();
    session.connect();
    await session.post("HeapProfiler.collectGarbage");
    session.disconnect();
    restingBytes = process.memoryUsage.rss();
  }, REST_MS).unref();
}

/** Call this before a long-lived process loads its modules. The flags are set here to hold under any service manager. */
export function keepHeapSmall(service: string | undefined): void {
  // The gateway works through every byte of a request, and these flags would more than double its CPU time.
  if (service === "gateway") {
    shrinkAtRest();
    return;
  }
  // V8 enlarges its young generation while modules load, and a process that then waits for months keeps those 10 MiB.
  setFlagsFromString("--semi-space-growth-factor=1");
  // What outlives so small a generation, such as a flood of long events, must then be collected sooner.
  setFlagsFromString("--optimize-for-size");
  // The optimising compiler costs 10 MiB more.
  setFlagsFromString("--no-opt");
}

import { readFileSync, writeFileSync } from "node:fs";

export function percentile(values, fraction) {
  return values.toSorted((a, b) => a - b)[Math.ceil(fraction * values.length) - 1];
}

export function medianOf(items, valueFor) {
  return percentile(items.map(valueFor), 0.5);
}

function statusMib(pid, field) {
  return Number(new RegExp(`^${field}:\\s*(\\d+) kB`, "m").exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]) / 1024;
}

/** Returns a reader of how far the process's resident memory has risen since, in MiB. The kernel keeps the peak. */
export function watchMemory(pid) {
  writeFileSync(`/proc/${pid}/clear_refs`, "5");
  const before = statusMib(pid, "VmRSS");
  return () => statusMib(pid, "VmHWM") - before;
}

export const residentMib = (pid) => statusMib(pid, "VmRSS");

/** The CPU time of all of a process's threads so far. The kernel counts it in hundredths of a second. */
export function cpuTimeMs(pid) {
  const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ").at(-1).split(" ");
  return 10 * (Number(fields[11]) + Number(fields[12]));
}

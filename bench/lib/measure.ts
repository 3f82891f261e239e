import { readFileSync, writeFileSync } from "node:fs";

export function percentile(values, fraction) {
  return values.toSorted((a, b) => a - b)[Math.ceil(fraction * values.length) - 1];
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

// The four processes of a control pod, and what they use.
import { readdirSync } from "node:fs";
import { readFileOrEmpty } from "../../../dist/util/files.js";
import { startControlProcesses } from "../../../test/support/control-pod.js";
import { SERVICES } from "../../../test/support/stack.js";

const SAMPLE_EVERY_MS = 100;

/** Empty for a process that has just ended. */
const readProc = (pid, file) => readFileOrEmpty(`/proc/${pid}/${file}`);

const withDescendants = (pid) => [
  pid,
  ...readProc(pid, `task/${pid}/children`).split(" ").filter(Boolean).flatMap(withDescendants),
];

function memoryMib(pid) {
  const status = readProc(pid, "status");
  const field = (name) => Number(new RegExp(`^${name}:\\s*(\\d+)`, "m").exec(status)?.[1] ?? 0) / 1024;
  return { own: field("RssAnon") + field("RssShmem"), mapped: field("RssFile") };
}

/** With that of the children that have ended. */
function cpuMs(pid) {
  const ticks = readProc(pid, "stat").split(") ").at(-1).split(" ").slice(11, 15);
  return 10 * ticks.reduce((sum, count) => sum + Number(count), 0);
}

export async function startControlPod({ config, kubeconfig }) {
  const { stack, gitPid, close } = await startControlProcesses(config, kubeconfig);
  const pids = { ...Object.fromEntries(SERVICES.map((name) => [name, stack.pid(name)])), git: gitPid };
  const byContainer = (measure) => Object.fromEntries(Object.entries(pids).map(([name, pid]) => [name, measure(pid)]));

  let peaks = {};
  /** All map the same Node.js, so the mapped files count once. */
  function sample() {
    let mapped = 0;
    const sizes = byContainer((pid) =>
      withDescendants(pid)
        .map(memoryMib)
        .reduce((sum, each) => {
          mapped = Math.max(mapped, each.mapped);
          return sum + each.own;
        }, 0),
    );
    sizes.all = Object.values(sizes).reduce((sum, mib) => sum + mib, mapped);
    for (const [name, mib] of Object.entries(sizes)) peaks[name] = Math.max(peaks[name] ?? 0, mib);
  }
  const timer = setInterval(sample, SAMPLE_EVERY_MS);

  return {
    stack,
    openFiles: () => byContainer((pid) => readdirSync(`/proc/${pid}/fd`).length),
    /** Gives the time that `work` took, and each container's CPU time and peak memory meanwhile. */
    async measure(work) {
      const [from, cpuBefore] = [Date.now(), byContainer(cpuMs)];
      peaks = {};
      await work();
      sample();
      const cpu = Object.entries(byContainer(cpuMs)).map(([name, ms]) => [name, ms - cpuBefore[name]]);
      return { from, to: Date.now(), cpuMs: Object.fromEntries(cpu), peakMib: { ...peaks } };
    },
    async [Symbol.asyncDispose]() {
      clearInterval(timer);
      await close();
    },
  };
}

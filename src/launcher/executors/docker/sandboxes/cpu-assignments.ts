import { randomInt } from "node:crypto";
import { readFileSync } from "node:fs";
import { CONTAINER_LABEL } from "../engine/names-and-labels.js";
import { CPU_INFO_FILES, leastUsedCpus, parseCpuList, pinToCpus } from "../specs/cpu-pinning.js";
import type { SandboxPlan } from "../specs/sandbox-spec.js";

const read = (path: string): string => readFileSync(path, "utf8");

/** Which of the host's CPUs each sandbox runs on. A restarted launcher learns it again from the containers' labels. */
export class CpuAssignments {
  readonly #byRun = new Map<string, number[]>();

  /** A sandbox that may use the whole host is left as it is. */
  assign(run: string, runDir: string, plan: SandboxPlan): SandboxPlan {
    this.release(run);
    const online = read(CPU_INFO_FILES.online);
    const all = parseCpuList(online);
    const count = Math.ceil(plan.spec.cpus ?? all.length);
    if (count >= all.length) return plan;
    // From a random start, so that installations which share a host do not all begin with the same CPUs.
    const cpus = leastUsedCpus(all, [...this.#byRun.values()].flat(), count, randomInt(all.length));
    this.#byRun.set(run, cpus);
    return pinToCpus(plan, runDir, cpus, {
      online,
      cpuinfo: read(CPU_INFO_FILES.cpuinfo),
      stat: read(CPU_INFO_FILES.stat),
    });
  }

  adopt(run: string, labels: Record<string, string>): void {
    const list = labels[CONTAINER_LABEL.cpus];
    if (list) this.#byRun.set(run, parseCpuList(list));
  }

  release(run: string): void {
    this.#byRun.delete(run);
  }
}

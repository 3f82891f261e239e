import { AgentboxError } from "../../../../contract/errors.js";
import type { SandboxEnd } from "../../../../contract/internal/launcher-api.js";
import { runIdSchema } from "../../../../contract/names.js";
import type { ServiceContext } from "../../../../service/service.js";
import { KeyedMutex } from "../../../../util/keyed-mutex.js";
import { msUntilOverdue, OVERDUE_MARGIN_MS, waitOrKill } from "../engine/deadlines.js";
import type { ContainerState, Engine } from "../engine/engine.js";
import { CONTAINER_LABEL, roleLabels, sandboxContainerName } from "../engine/names-and-labels.js";
import { hasOutput, readInitStatus } from "../init/output-files.js";
import { ServiceContainers } from "../services/service-containers.js";
import type { SandboxPlan } from "../specs/sandbox-spec.js";
import { CpuAssignments } from "./cpu-assignments.js";
import { clearRunMarker, hasRunMarker, setRunMarker, writeRunFiles } from "./run-folder.js";

const BACKUP_RETRY_MS = 5000;
const SIGTERM_REPEAT_MS = 1000;

function endOf(runDir: string, container: ContainerState | undefined): SandboxEnd {
  if (!container) return { ended: "killed", out_of_memory: false };
  if (container.status === "created") return { ended: hasOutput(runDir) ? "killed" : "spawn", out_of_memory: false };
  const status = readInitStatus(runDir, container);
  return {
    ended: status?.ended ?? (hasRunMarker(runDir, "overdue") ? "deadline" : "killed"),
    exit_code: status?.code ?? container.exitCode,
    out_of_memory: container.outOfMemory,
    started_at: container.startedAt,
    finished_at: container.finishedAt,
  };
}

/** Each run's one sandbox, with its services. The engine and the run's folder hold all the state, so any call may be repeated. */
export class SandboxContainers {
  readonly #context: ServiceContext;
  readonly #engine: Engine;
  readonly #services: ServiceContainers;
  readonly #mutex = new KeyedMutex();
  readonly #backups = new Map<string, NodeJS.Timeout>();
  readonly #cpus = new CpuAssignments();
  #closed = false;

  constructor(context: ServiceContext, engine: Engine) {
    this.#context = context;
    this.#engine = engine;
    this.#services = new ServiceContainers(context.layout, engine);
  }

  /** Starts the run's sandbox unless it ever was started. `plan` is called only if it has to be made. */
  start(run: string, plan: () => Promise<SandboxPlan> | SandboxPlan): Promise<void> {
    const { name, dir } = this.#locate(run);
    const assertNotStopped = (): void => {
      if (hasRunMarker(dir, "fenced"))
        throw new AgentboxError("wrong_state", `Run ${run} was stopped, so it cannot start.`);
    };
    return this.#mutex.run(run, async () => {
      assertNotStopped();
      let container = await this.#engine.inspect(name);
      // A start was cut short for so long that its services ended, or soon will. It begins again with new ones.
      if (
        container?.status === "created" &&
        !hasOutput(dir) &&
        !(await this.#services.willOutliveSandbox(run, container))
      ) {
        clearRunMarker(dir, "launched");
        await this.#engine.remove(name);
        container = undefined;
      }
      if (!container && !hasRunMarker(dir, "launched")) {
        const { spec, files, services } = this.#cpus.assign(run, dir, await plan());
        writeRunFiles(dir, files);
        if (services) await this.#services.start(run, services, assertNotStopped);
        await this.#engine.create(spec);
        container = await this.#engine.inspect(name);
      }
      // An engine that crashed during a start still calls the container new, though its program has run.
      if (container?.status === "created" && !hasOutput(dir)) {
        assertNotStopped();
        // Should someone prune the container, a repeat must not make it again and wipe its output.
        setRunMarker(dir, "launched");
        await this.#engine.start(name);
      }
      if (container && container.status !== "exited") this.#arm(run, msUntilOverdue(container, Date.now()));
    });
  }

  async wait(run: string, signal: AbortSignal): Promise<SandboxEnd> {
    const { name, dir } = this.#locate(run);
    for (;;) {
      // In turn, so that a start which is under way is not taken for one that failed.
      const container = await this.#mutex.run(run, () => this.#engine.inspect(name));
      if (container?.status !== "running") {
        const end = endOf(dir, container);
        // A stop takes the services away itself.
        return container && !hasRunMarker(dir, "fenced") ? this.#services.explain(run, container, end) : end;
      }
      await this.#engine.wait(name, signal);
    }
  }

  async stop(run: string, atOnce = false): Promise<void> {
    const { name, dir } = this.#locate(run);
    try {
      setRunMarker(dir, "fenced");
    } finally {
      // Also when the disk has no room for the mark, since stopping is what helps then.
      await this.#mutex.run(run, () => this.#engine.kill(name, atOnce ? "SIGKILL" : "SIGTERM"));
    }
    // The kernel drops a signal that comes before init listens. Init ignores repeats, and the wait reports errors.
    const repeat = setInterval(() => this.#engine.kill(name, "SIGTERM").catch(() => {}), SIGTERM_REPEAT_MS);
    const timeoutMs = this.#context.config.limits.kill_grace + OVERDUE_MARGIN_MS;
    await waitOrKill(this.#engine, name, timeoutMs).finally(() => clearInterval(repeat));
    await this.#services.remove(run);
  }

  async remove(run: string): Promise<void> {
    const { name, dir } = this.#locate(run);
    setRunMarker(dir, "fenced");
    await this.#mutex.run(run, () => Promise.all([this.#engine.remove(name), this.#services.remove(run)]));
    this.#disarm(run);
    this.#cpus.release(run);
  }

  async runs(): Promise<string[]> {
    const sandboxes = await this.#engine.list(roleLabels(this.#context.layout.dataDir, "sandbox"));
    const containers = [...sandboxes, ...(await this.#services.list())];
    return [
      ...new Set(containers.flatMap(({ labels }) => runIdSchema.safeParse(labels[CONTAINER_LABEL.run]).data ?? [])),
    ];
  }

  /** Arms the backup timers of the sandboxes that an earlier launcher started. */
  async adopt(): Promise<void> {
    for (const container of await this.#engine.list(roleLabels(this.#context.layout.dataDir, "sandbox"))) {
      const run = container.labels[CONTAINER_LABEL.run];
      if (!run || container.status !== "running") continue;
      this.#arm(run, msUntilOverdue(container, Date.now()));
      // One that is being stopped or removed may have been released since it was listed.
      if (!hasRunMarker(this.#locate(run).dir, "fenced")) this.#cpus.adopt(run, container.labels);
    }
    await this.#services.killOverdue();
  }

  /** Leaves the sandboxes running, under their own deadlines. */
  close(): void {
    this.#closed = true;
    for (const run of this.#backups.keys()) this.#disarm(run);
  }

  #locate(run: string): { name: string; dir: string } {
    const { layout } = this.#context;
    return { name: sandboxContainerName(layout.dataDir, run), dir: layout.runDir(run) };
  }

  #arm(run: string, delayMs: number): void {
    this.#disarm(run);
    if (!this.#closed) this.#backups.set(run, setTimeout(() => void this.#enforce(run), delayMs).unref());
  }

  #disarm(run: string): void {
    clearTimeout(this.#backups.get(run));
    this.#backups.delete(run);
  }

  async #enforce(run: string): Promise<void> {
    const { name, dir } = this.#locate(run);
    this.#disarm(run);
    try {
      const container = await this.#engine.inspect(name);
      if (container?.status !== "running") return;
      const leftMs = msUntilOverdue(container, Date.now());
      if (leftMs > 0) return this.#arm(run, leftMs);
      this.#context.log.warn({ run }, "sandbox outlived its deadline");
      try {
        setRunMarker(dir, "overdue");
      } finally {
        await this.#engine.kill(name, "SIGKILL");
      }
    } catch (err) {
      this.#context.log.warn({ err, run }, "deadline not checked");
      this.#arm(run, BACKUP_RETRY_MS);
    }
  }
}

import { statSync } from "node:fs";
import { uptime } from "node:os";
import { join } from "node:path";
import { runIdSchema } from "../../../../contract/identifiers.js";
import type { SandboxExit } from "../../../../contract/internal/launcher-api.js";
import type { ServiceContext } from "../../../../service/start-service.js";
import { ensureDir } from "../../../../util/files.js";
import { KeyedMutex } from "../../../../util/keyed-mutex.js";
import { LABEL_KEYS, roleLabels, sandboxContainerName } from "../../sandbox/container-names.js";
import type { ContainerState } from "../../sandbox/container-spec.js";
import { createInitOutputFiles, hasInitOutput, readInitStatus, writeFileWithMode } from "../../sandbox/init-process.js";
import { assertRunNotStopped, clearRunMarker, hasRunMarker, setRunMarker } from "../../sandbox/run-markers.js";
import type { SandboxPlan } from "../../sandbox/sandbox-spec.js";
import type { DockerEngine } from "../engine/docker-engine.js";
import { msUntilOverdue, OVERDUE_MARGIN_MS, waitForExitOrKill } from "../engine/overdue-containers.js";
import { CpuAssignments } from "./cpu-assignments.js";
import { ServiceContainers } from "./service-containers.js";

/**
 * Whether a container that the engine calls new may have run. An engine forgets a start if it crashes during it, or if
 * the power is cut soon afterwards. A power cut also loses the output that would tell.
 */
function mayHaveRun(runDir: string): boolean {
  const launchedAt = statSync(join(runDir, "launched"), { throwIfNoEntry: false })?.mtimeMs;
  return hasInitOutput(runDir) || (launchedAt !== undefined && launchedAt < Date.now() - uptime() * 1000);
}

/** Writes all that the sandbox mounts from the run's folder, except the prompt. */
function writeRunFiles(runDir: string, files: Record<string, string>): void {
  createInitOutputFiles(runDir);
  for (const [path, text] of Object.entries(files)) {
    let dir = runDir;
    for (const folder of path.split("/").slice(0, -1)) dir = ensureDir(join(dir, folder), 0o755);
    writeFileWithMode(join(runDir, path), text, 0o644);
  }
}

const DEADLINE_RETRY_MS = 5000;
const SIGTERM_REPEAT_MS = 1000;

function readSandboxEnd(runDir: string, container: ContainerState | undefined): SandboxExit {
  if (!container) return { ended: "killed", out_of_memory: false };
  if (container.status === "created") return { ended: mayHaveRun(runDir) ? "killed" : "spawn", out_of_memory: false };
  const status = readInitStatus(runDir, container);
  return {
    ended: status?.ended ?? (hasRunMarker(runDir, "overdue") ? "deadline" : "killed"),
    exit_code: status?.code ?? container.exitCode,
    out_of_memory: container.outOfMemory,
    started_at: container.startedAt,
    finished_at: container.finishedAt,
  };
}

/** Each run's sandbox and services. All state is in the engine and the run's folder, so any call may be repeated. */
export class SandboxContainers {
  readonly #context: ServiceContext;
  readonly #engine: DockerEngine;
  readonly #services: ServiceContainers;
  readonly #mutex = new KeyedMutex();
  readonly #deadlineTimers = new Map<string, NodeJS.Timeout>();
  readonly #cpus = new CpuAssignments();
  #closed = false;

  constructor(context: ServiceContext, engine: DockerEngine) {
    this.#context = context;
    this.#engine = engine;
    this.#services = new ServiceContainers(context.layout, engine);
  }

  /** Starts the run's sandbox unless it ever was started. `plan` is called only if it has to be made. */
  start(run: string, plan: () => Promise<SandboxPlan> | SandboxPlan): Promise<void> {
    const { name, dir } = this.#locate(run);
    const assertNotStopped = (): void => assertRunNotStopped(run, dir);
    return this.#mutex.run(run, async () => {
      assertNotStopped();
      let container = await this.#engine.inspect(name);
      const isNew = container?.status === "created" && !mayHaveRun(dir);
      // A start was interrupted for so long that its services ended, or soon will. It begins again with new ones.
      if (container && isNew && !(await this.#services.willOutliveSandbox(run, container))) {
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
      if (container?.status === "created" && !mayHaveRun(dir)) {
        assertNotStopped();
        // If someone prunes the container, a repeat must not make it again and wipe its output.
        setRunMarker(dir, "launched");
        await this.#engine.start(name);
      }
      if (container && container.status !== "exited") this.#setDeadlineTimer(run, msUntilOverdue(container));
    });
  }

  async wait(run: string, signal: AbortSignal): Promise<SandboxExit> {
    const { name, dir } = this.#locate(run);
    for (;;) {
      // The lock keeps a start that is under way from being mistaken for one that failed.
      const container = await this.#mutex.run(run, () => this.#engine.inspect(name));
      if (container?.status !== "running") {
        const end = readSandboxEnd(dir, container);
        // After a stop the services are gone on purpose.
        return container && !hasRunMarker(dir, "fenced") ? this.#services.blameLostService(run, container, end) : end;
      }
      await this.#engine.wait(name, signal);
    }
  }

  async stop(run: string, atOnce = false): Promise<void> {
    const { name, dir } = this.#locate(run);
    try {
      setRunMarker(dir, "fenced");
    } finally {
      // This must happen even if the disk is too full for the marker, because stopping is what helps then.
      await this.#mutex.run(run, () => this.#engine.kill(name, atOnce ? "SIGKILL" : "SIGTERM"));
    }
    // The kernel drops a signal that comes before init listens. Init ignores repeats, and the wait reports errors.
    const repeat = setInterval(() => this.#engine.kill(name, "SIGTERM").catch(() => {}), SIGTERM_REPEAT_MS);
    const timeoutMs = this.#context.config.limits.kill_grace + OVERDUE_MARGIN_MS;
    await waitForExitOrKill(this.#engine, name, timeoutMs).finally(() => clearInterval(repeat));
    await this.#services.remove(run);
  }

  async remove(run: string): Promise<void> {
    const { name, dir } = this.#locate(run);
    setRunMarker(dir, "fenced");
    await this.#mutex.run(run, () => Promise.all([this.#engine.remove(name), this.#services.remove(run)]));
    this.#clearDeadlineTimer(run);
    this.#cpus.release(run);
  }

  async listRuns(): Promise<string[]> {
    const sandboxes = await this.#engine.list(roleLabels(this.#context.layout.dataDir, "sandbox"));
    const containers = [...sandboxes, ...(await this.#services.list())];
    const runs = containers.flatMap(({ labels }) => runIdSchema.safeParse(labels[LABEL_KEYS.run]).data ?? []);
    return [...new Set(runs)];
  }

  /** Sets the deadline timers, which back up init's own, for the sandboxes that an earlier launcher started. */
  async adopt(): Promise<void> {
    for (const container of await this.#engine.list(roleLabels(this.#context.layout.dataDir, "sandbox"))) {
      const run = container.labels[LABEL_KEYS.run];
      if (!run || container.status !== "running") continue;
      this.#setDeadlineTimer(run, msUntilOverdue(container));
      // One that is being stopped or removed may have been released since it was listed.
      if (!hasRunMarker(this.#locate(run).dir, "fenced")) this.#cpus.adopt(run, container.labels);
    }
    await this.#services.killOverdue();
  }

  /** Leaves the sandboxes running, under their own deadlines. */
  close(): void {
    this.#closed = true;
    for (const run of this.#deadlineTimers.keys()) this.#clearDeadlineTimer(run);
  }

  #locate(run: string): { name: string; dir: string } {
    const { layout } = this.#context;
    return { name: sandboxContainerName(layout.dataDir, run), dir: layout.runDir(run) };
  }

  #setDeadlineTimer(run: string, delayMs: number): void {
    this.#clearDeadlineTimer(run);
    if (!this.#closed) this.#deadlineTimers.set(run, setTimeout(() => void this.#killIfOverdue(run), delayMs).unref());
  }

  #clearDeadlineTimer(run: string): void {
    clearTimeout(this.#deadlineTimers.get(run));
    this.#deadlineTimers.delete(run);
  }

  async #killIfOverdue(run: string): Promise<void> {
    const { name, dir } = this.#locate(run);
    this.#clearDeadlineTimer(run);
    try {
      const container = await this.#engine.inspect(name);
      if (container?.status !== "running") return;
      const leftMs = msUntilOverdue(container);
      if (leftMs > 0) return this.#setDeadlineTimer(run, leftMs);
      this.#context.log.warn({ run }, "sandbox outlived its deadline");
      try {
        setRunMarker(dir, "overdue");
      } finally {
        await this.#engine.kill(name, "SIGKILL");
      }
    } catch (err) {
      this.#context.log.warn({ err, run }, "deadline not checked");
      this.#setDeadlineTimer(run, DEADLINE_RETRY_MS);
    }
  }
}

import { AgentboxError } from "../../contract/errors.js";
import type { SandboxEnd } from "../../contract/internal/launcher-api.js";
import { runIdSchema } from "../../contract/names.js";
import type { ServiceContext } from "../../service/service.js";
import { KeyedMutex } from "../../util/keyed-mutex.js";
import { hasOutput, readStatus } from "../container-io.js";
import type { ContainerState, Engine } from "../docker/engine.js";
import { BACKUP_MARGIN_MS, untilOverdueMs, waitOrKill } from "../docker/waiting.js";
import { Services } from "../services/services.js";
import { LABEL, roleLabels, sandboxName } from "../specs/identity.js";
import type { SandboxPlan } from "../specs/sandbox.js";
import { CpuAssignments } from "./cpu-assignments.js";
import { clearMark, furnish, hasMark, setMark } from "./run-folder.js";

const BACKUP_RETRY_MS = 5000;
const SIGTERM_REPEAT_MS = 1000;

function endOf(runDir: string, container: ContainerState | undefined): SandboxEnd {
  if (!container) return { ended: "killed", out_of_memory: false };
  if (container.status === "created") return { ended: hasOutput(runDir) ? "killed" : "spawn", out_of_memory: false };
  const status = readStatus(runDir, container);
  return {
    ended: status?.ended ?? (hasMark(runDir, "overdue") ? "deadline" : "killed"),
    exit_code: status?.code ?? container.exitCode,
    out_of_memory: container.outOfMemory,
    started_at: container.startedAt,
    finished_at: container.finishedAt,
  };
}

/** Each run's one sandbox, with its services. The engine and the run's folder hold all the state, so any call may be repeated. */
export class Sandboxes {
  readonly #context: ServiceContext;
  readonly #engine: Engine;
  readonly #services: Services;
  readonly #turns = new KeyedMutex();
  readonly #backups = new Map<string, NodeJS.Timeout>();
  readonly #cpus = new CpuAssignments();
  #closed = false;

  constructor(context: ServiceContext, engine: Engine) {
    this.#context = context;
    this.#engine = engine;
    this.#services = new Services(context.layout, engine);
  }

  /** Starts the run's sandbox unless it ever was started. `plan` is called only if it has to be made. */
  start(run: string, plan: () => Promise<SandboxPlan> | SandboxPlan): Promise<void> {
    const { name, dir } = this.#locate(run);
    const refuseIfFenced = (): void => {
      if (hasMark(dir, "fenced")) throw new AgentboxError("wrong_state", `Run ${run} was stopped, so it cannot start.`);
    };
    return this.#turns.run(run, async () => {
      refuseIfFenced();
      let container = await this.#engine.inspect(name);
      // A start was cut short for so long that its services ended, or soon will. It begins again with new ones.
      if (container?.status === "created" && !hasOutput(dir) && !(await this.#services.canServe(run, container))) {
        clearMark(dir, "launched");
        await this.#engine.remove(name);
        container = undefined;
      }
      if (!container && !hasMark(dir, "launched")) {
        const { spec, files, services } = this.#cpus.assign(run, dir, await plan());
        furnish(dir, files);
        if (services) await this.#services.start(run, services, refuseIfFenced);
        await this.#engine.create(spec);
        container = await this.#engine.inspect(name);
      }
      // An engine that crashed during a start still calls the container new, though its program has run.
      if (container?.status === "created" && !hasOutput(dir)) {
        refuseIfFenced();
        // Should someone prune the container, a repeat must not make it again and wipe its output.
        setMark(dir, "launched");
        await this.#engine.start(name);
      }
      if (container && container.status !== "exited") this.#arm(run, untilOverdueMs(container, Date.now()));
    });
  }

  async wait(run: string, signal: AbortSignal): Promise<SandboxEnd> {
    const { name, dir } = this.#locate(run);
    for (;;) {
      // In turn, so that a start which is under way is not taken for one that failed.
      const container = await this.#turns.run(run, () => this.#engine.inspect(name));
      if (container?.status !== "running") {
        const end = endOf(dir, container);
        // A stop takes the services away itself.
        return container && !hasMark(dir, "fenced") ? this.#services.explain(run, container, end) : end;
      }
      await this.#engine.wait(name, signal);
    }
  }

  async stop(run: string, atOnce = false): Promise<void> {
    const { name, dir } = this.#locate(run);
    try {
      setMark(dir, "fenced");
    } finally {
      // Also when the disk has no room for the mark, since stopping is what helps then.
      await this.#turns.run(run, () => this.#engine.kill(name, atOnce ? "SIGKILL" : "SIGTERM"));
    }
    // The kernel drops a signal that comes before init listens. Init ignores repeats, and the wait reports errors.
    const repeat = setInterval(() => this.#engine.kill(name, "SIGTERM").catch(() => {}), SIGTERM_REPEAT_MS);
    const patienceMs = this.#context.config.limits.kill_grace + BACKUP_MARGIN_MS;
    await waitOrKill(this.#engine, name, patienceMs).finally(() => clearInterval(repeat));
    await this.#services.remove(run);
  }

  async remove(run: string): Promise<void> {
    const { name, dir } = this.#locate(run);
    setMark(dir, "fenced");
    await this.#turns.run(run, () => Promise.all([this.#engine.remove(name), this.#services.remove(run)]));
    this.#disarm(run);
    this.#cpus.release(run);
  }

  async runs(): Promise<string[]> {
    const sandboxes = await this.#engine.list(roleLabels(this.#context.layout.dataDir, "sandbox"));
    const containers = [...sandboxes, ...(await this.#services.list())];
    return [...new Set(containers.flatMap(({ labels }) => runIdSchema.safeParse(labels[LABEL.run]).data ?? []))];
  }

  /** Arms the backup timers of the sandboxes that an earlier launcher started. */
  async adopt(): Promise<void> {
    for (const container of await this.#engine.list(roleLabels(this.#context.layout.dataDir, "sandbox"))) {
      const run = container.labels[LABEL.run];
      if (!run || container.status !== "running") continue;
      this.#arm(run, untilOverdueMs(container, Date.now()));
      // One that is being stopped or removed may have been released since it was listed.
      if (!hasMark(this.#locate(run).dir, "fenced")) this.#cpus.adopt(run, container.labels);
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
    return { name: sandboxName(layout.dataDir, run), dir: layout.runDir(run) };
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
      const leftMs = untilOverdueMs(container, Date.now());
      if (leftMs > 0) return this.#arm(run, leftMs);
      this.#context.log.warn({ run }, "sandbox outlived its deadline");
      try {
        setMark(dir, "overdue");
      } finally {
        await this.#engine.kill(name, "SIGKILL");
      }
    } catch (err) {
      this.#context.log.warn({ err, run }, "deadline not checked");
      this.#arm(run, BACKUP_RETRY_MS);
    }
  }
}

import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { DataDirLayout } from "../../../../config/data-dir-layout.js";
import { AgentboxError, hasCode } from "../../../../contract/errors.js";
import type { SandboxExit } from "../../../../contract/internal/launcher-api.js";
import { LABEL_KEYS, roleLabels, serviceContainerName } from "../../sandbox/container-names.js";
import type { ContainerState } from "../../sandbox/container-spec.js";
import { createInitOutputFiles, readFileTail, readInitStatus, writeFileWithMode } from "../../sandbox/init-process.js";
import type { ServicePlan } from "../../sandbox/sandbox-spec.js";
import {
  markCheckKilledByService,
  QUOTED_SERVICE_BYTES,
  type ServiceEnd,
  serviceEndedError,
  serviceNotReadyError,
} from "../../sandbox/service-failures.js";
import { serviceOutputDir } from "../../sandbox/service-spec.js";
import type { DockerEngine } from "../engine/docker-engine.js";
import { msUntilOverdue, OVERDUE_MARGIN_MS, waitForExitOrKill } from "../engine/overdue-containers.js";

const readOutput = (dir: string, file: "stdout" | "stderr"): string =>
  readFileTail(join(dir, file), QUOTED_SERVICE_BYTES);

function readServiceEnd(name: string, dir: string, container: ContainerState | undefined): ServiceEnd {
  return { name, outOfMemory: container?.outOfMemory ?? false, status: container && readInitStatus(dir, container) };
}

const READY_POLL_MS = 10;
/** The engine is asked less often than the file is read. */
const POLLS_PER_INSPECT = 20;
/** The engine may record a service's end a little after that of the check which it brought down. */
const END_SLACK_MS = 2000;

function serviceNames(sandbox: ContainerState): string[] {
  return sandbox.labels[LABEL_KEYS.services]?.split(",") ?? [];
}

/** The containers of runs' services. `SandboxContainers` calls this, so that they begin and end with their sandbox. */
export class ServiceContainers {
  readonly #layout: DataDirLayout;
  readonly #engine: DockerEngine;

  constructor(layout: DataDirLayout, engine: DockerEngine) {
    this.#layout = layout;
    this.#engine = engine;
  }

  /** Resolves once all are ready, and leaves none if one fails. `assertNotStopped` throws to give up. */
  async start(run: string, plans: ServicePlan[], assertNotStopped: () => void): Promise<void> {
    // The services of an interrupted start have used up some of their time.
    await this.remove(run);
    try {
      for (const plan of plans) await this.#startOne(run, plan, plans[0]);
      const startedAt = Date.now();
      for (const plan of plans) await this.#waitUntilReady(run, plan, startedAt, assertNotStopped);
      for (const { name } of plans) await this.#assertRunning(run, name);
    } catch (error) {
      // If this fails too, the stop that follows a failed start removes them.
      await this.remove(run).catch(() => {});
      throw error;
    }
  }

  /** Whether the services of a sandbox that has yet to start are running, and will outlast it. */
  async willOutliveSandbox(run: string, sandbox: ContainerState): Promise<boolean> {
    const neededMs = msUntilOverdue(sandbox);
    const states = await Promise.all(serviceNames(sandbox).map((name) => this.#inspect(run, name)));
    return states.every((state) => state?.status === "running" && msUntilOverdue(state) >= neededMs);
  }

  async blameLostService(run: string, sandbox: ContainerState, end: SandboxExit): Promise<SandboxExit> {
    if (sandbox.labels[LABEL_KEYS.serves] !== "check" || end.ended !== "exit" || end.exit_code === 0) return end;
    for (const name of serviceNames(sandbox)) {
      const dir = this.#dir(run, name);
      const state = await this.#inspect(run, name);
      const outlived = state?.status === "running" || (state?.finishedAt ?? 0) > (end.finished_at ?? 0) + END_SLACK_MS;
      if (outlived && !state?.outOfMemory) continue;
      return markCheckKilledByService(end, readServiceEnd(name, dir, state));
    }
    return end;
  }

  async remove(run: string): Promise<void> {
    const containers = await this.list({ [LABEL_KEYS.run]: run });
    await Promise.all(containers.map(({ name }) => this.#engine.remove(name)));
  }

  list(labels: Record<string, string> = {}): Promise<ContainerState[]> {
    return this.#engine.list({ ...roleLabels(this.#layout.dataDir, "service"), ...labels });
  }

  /** Kills the services whose init has missed their deadline. */
  async killOverdue(): Promise<void> {
    for (const container of await this.list()) {
      const isOverdue = container.status === "running" && msUntilOverdue(container) === 0;
      if (isOverdue) await this.#engine.kill(container.name, "SIGKILL");
    }
  }

  async #startOne(run: string, { name, spec }: ServicePlan, first: ServicePlan | undefined): Promise<void> {
    const dir = this.#dir(run, name);
    createInitOutputFiles(dir);
    writeFileWithMode(join(dir, "ready"), "", 0o622);
    try {
      await this.#engine.create(spec);
      await this.#engine.start(spec.name);
    } catch (cause) {
      if (!hasCode(cause, "spawn")) throw cause;
      // The engine refuses to join the loopback of a container that has ended.
      if (first && first.name !== name) await this.#assertRunning(run, first.name);
      throw new AgentboxError("spawn", `The service ${name} could not be started. ${cause.message}`, { cause });
    }
  }

  async #waitUntilReady(
    run: string,
    plan: ServicePlan,
    startedAt: number,
    assertNotStopped: () => void,
  ): Promise<void> {
    const { name, readyTimeoutMs } = plan;
    const dir = this.#dir(run, name);
    let testOutput = "";
    for (let polls = 1; !readFileTail(join(dir, "ready"), 1); polls++) {
      assertNotStopped();
      // Each attempt empties the file, and a slow one may have written nothing when the time is up.
      testOutput = readOutput(dir, "stderr").trim() || testOutput;
      const isLate = Date.now() > startedAt + readyTimeoutMs;
      if (isLate || polls % POLLS_PER_INSPECT === 0) await this.#assertRunning(run, name);
      if (isLate) throw serviceNotReadyError(name, readyTimeoutMs, testOutput, readOutput(dir, "stdout"));
      await sleep(READY_POLL_MS);
    }
  }

  async #assertRunning(run: string, name: string): Promise<void> {
    const dir = this.#dir(run, name);
    const state = await this.#inspect(run, name);
    if (state?.status === "running") return;
    throw serviceEndedError(readServiceEnd(name, dir, state), readOutput(dir, "stdout"));
  }

  #dir(run: string, name: string): string {
    return serviceOutputDir(this.#layout.runDir(run), name);
  }

  async #inspect(run: string, name: string): Promise<ContainerState | undefined> {
    const container = serviceContainerName(this.#layout.dataDir, run, name);
    // Init writes its status before the engine knows that the container has ended.
    const isEnding = readFileTail(join(this.#dir(run, name), "status"), 2).trim() !== "";
    if (isEnding) await waitForExitOrKill(this.#engine, container, OVERDUE_MARGIN_MS);
    return this.#engine.inspect(container);
  }
}

import { existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { AgentboxError, diskFullError } from "../../../../contract/errors.js";
import type { ServiceContext } from "../../../../service/service.js";
import { isDiskFull } from "../../../../util/disk-space.js";
import { KeyedMutex } from "../../../../util/keyed-mutex.js";
import { MAX_TIMER_MS } from "../../../../util/units.js";
import { msUntilOverdue, waitOrKill } from "../engine/deadlines.js";
import { DockerEngine } from "../engine/docker-engine.js";
import type { ContainerSpec, ContainerState, Engine } from "../engine/engine.js";
import { containerName, roleLabels } from "../engine/names-and-labels.js";
import { imageTags } from "../images/built-in-images.js";
import type { InitStatus } from "../init/command-line.js";
import { readInitStatus } from "../init/output-files.js";
import { HelperFiles } from "./helper-files.js";
import { type HelperJob, type HelperPlan, helperSpec, timeoutOf } from "./helper-spec.js";

export type { HelperJob, HelperPlan };

const INIT_CANNOT_WRITE = 74;
/** How long a helper that was started ahead is kept once its request is due. */
const STANDBY_MS = 10_000;

function failure(step: string, container: ContainerState | undefined, status: InitStatus | undefined): AgentboxError {
  const failed = (how: string): AgentboxError =>
    new AgentboxError("repository", `The ${step} step ${how}; the launcher's log has the details.`);
  if (container?.outOfMemory) return failed("ran out of memory");
  if (container?.exitCode === INIT_CANNOT_WRITE) {
    const sentence =
      "A container cannot write the files mounted into it; check that SELinux or AppArmor allows data_dir.";
    return new AgentboxError("containment_unavailable", sentence);
  }
  // Only the engine going down, or its operator, ends a helper from outside; the step is worth repeating.
  if (!status || status.ended === "stopped") {
    return new AgentboxError("engine_unavailable", `The Docker engine ended the ${step} step early; try again.`);
  }
  if (status.ended === "deadline") return failed("ran out of time");
  return failed(status.code === 0 ? "gave no readable answer" : `failed with exit code ${status.code}`);
}

/** Runs the steps of src/helper, each in a container of its own, with the uid and mounts that it needs. */
export class HelperContainers {
  readonly #context: ServiceContext;
  readonly #engine: Engine;
  readonly #image: string;
  readonly #root: string;
  readonly #mutex = new KeyedMutex();
  readonly #removals = new Set<Promise<void>>();
  readonly #standbys = new Map<string, { spec: ContainerSpec; expiry: NodeJS.Timeout }>();
  #closed = false;

  constructor(context: ServiceContext, engine: Engine = new DockerEngine(), image = imageTags(context.config).helper) {
    this.#context = context;
    this.#engine = engine;
    this.#image = image;
    this.#root = join(context.layout.privateDir("launcher"), "helpers");
  }

  /** Gives the JSON that the step printed. One that crashes or runs out of time fails as `repository`. */
  run(job: HelperJob): Promise<unknown> {
    const name = containerName(this.#context.layout.dataDir, job.key);
    return new Promise((resolve, reject) => {
      // The caller has its answer before the container is removed; the next job with this key waits for both.
      void this.#mutex.run(name, async () => {
        let started: boolean;
        try {
          started = await this.#claim(name, job);
          if (!started) await this.#clear(name);
        } catch (error) {
          return reject(error);
        }
        const answer = this.#execute(job, started);
        await Promise.allSettled([answer]);
        resolve(answer);
        await this.#removeQuietly(name);
      });
    });
  }

  /**
   * Starts the container of a job that will come within `dueInMs`. It does nothing until it has its request, so it can
   * be removed at any time, and if anything goes wrong here, the job starts another.
   */
  standBy(plan: HelperPlan, dueInMs = 0): Promise<void> {
    const spec = this.#specOf(plan);
    const { name } = spec;
    return this.#mutex.run(name, async () => {
      if (this.#closed || this.#standbys.has(name)) return;
      try {
        await this.#clear(name);
        this.#files(name).create();
        // Init counts from the container's start, so the wait must not use up the step's own time.
        await this.#start(this.#specOf({ ...plan, timeoutMs: timeoutOf(plan) + dueInMs }));
        const expiry = setTimeout(() => this.dismiss(plan.key), Math.min(dueInMs + STANDBY_MS, MAX_TIMER_MS)).unref();
        this.#standbys.set(name, { spec, expiry });
      } catch {
        await this.#removeQuietly(name);
      }
    });
  }

  /** Removes the container that stands by for this key, if one does. */
  dismiss(key: string): void {
    const name = containerName(this.#context.layout.dataDir, key);
    void this.#mutex.run(name, async () => {
      if (this.#standbys.has(name)) await this.#removeQuietly(name);
    });
  }

  /** Resolves once no step with this key runs, be it an earlier launcher's. */
  outlast(key: string): Promise<void> {
    const name = containerName(this.#context.layout.dataDir, key);
    return this.#mutex.run(name, () => this.#clear(name));
  }

  /** Clears away what an earlier launcher left, letting each step that still runs finish first. */
  async sweep(): Promise<void> {
    const containers = await this.#engine.list(roleLabels(this.#context.layout.dataDir, "helper"));
    const folders = existsSync(this.#root) ? readdirSync(this.#root) : [];
    const names = new Set([...containers.map((container) => container.name), ...folders]);
    const sweepOne = async (name: string): Promise<void> => {
      if (this.#standbys.has(name)) return;
      await this.#outlast(name);
      // After a close, the name may be the next launcher's.
      if (!this.#closed) await this.#removeQuietly(name);
    };
    await Promise.all([...names].map((name) => this.#mutex.run(name, () => sweepOne(name))));
  }

  /** Waits for the removal of finished steps. Those that still run are left to the next launcher. */
  async close(): Promise<void> {
    this.#closed = true;
    for (const name of [...this.#standbys.keys()]) void this.#removeQuietly(name);
    await Promise.all(this.#removals);
  }

  #files(name: string): HelperFiles {
    return new HelperFiles(join(this.#root, name));
  }

  #specOf(plan: HelperPlan): ContainerSpec {
    const { dir } = this.#files(containerName(this.#context.layout.dataDir, plan.key));
    return helperSpec(this.#context.config, this.#image, plan, dir);
  }

  #takeStandby(name: string): ContainerSpec | undefined {
    const standby = this.#standbys.get(name);
    this.#standbys.delete(name);
    clearTimeout(standby?.expiry);
    return standby?.spec;
  }

  /** Whether the very container that the job needs stands by. */
  async #claim(name: string, job: HelperJob): Promise<boolean> {
    if (!isDeepStrictEqual(this.#takeStandby(name), this.#specOf(job))) return false;
    return (await this.#engine.inspect(name))?.status === "running";
  }

  async #start(spec: ContainerSpec): Promise<void> {
    await this.#engine.create(spec);
    await this.#engine.start(spec.name);
  }

  async #execute(job: HelperJob, started: boolean): Promise<unknown> {
    const spec = this.#specOf(job);
    const files = this.#files(spec.name);
    if (!started) files.create();
    const over = new AbortController();
    try {
      const answered = files.answered(over.signal);
      files.send(job.request);
      if (!started) await this.#start(spec);
      await Promise.race([answered, waitOrKill(this.#engine, spec.name, msUntilOverdue(spec, Date.now()))]);
    } finally {
      over.abort();
    }
    const answer = files.answer();
    if (answer) return answer.json;

    const container = await this.#engine.inspect(spec.name);
    const status = container && readInitStatus(files.dir, container);
    this.#context.log.warn({ step: job.step, run: job.run, status, stderr: files.stderr() }, "helper failed");
    // On a full disk, not even the answer that says so can be written.
    throw isDiskFull(files.dir) ? diskFullError() : failure(job.step, container, status);
  }

  /** Waits until no step of this name is at work, and says whether there is a container. */
  async #outlast(name: string): Promise<boolean> {
    const survivor = await this.#engine.inspect(name);
    if (survivor?.status === "running" && !this.#files(name).awaitsRequest()) {
      await waitOrKill(this.#engine, name, msUntilOverdue(survivor, Date.now()));
    }
    return survivor !== undefined;
  }

  async #clear(name: string): Promise<void> {
    this.#takeStandby(name);
    if (await this.#outlast(name)) await this.#engine.remove(name);
    rmSync(join(this.#root, name), { recursive: true, force: true });
  }

  #removeQuietly(name: string): Promise<void> {
    const removal = this.#clear(name)
      .catch((err: unknown) => this.#context.log.warn({ err, container: name }, "helper left for the next sweep"))
      .finally(() => this.#removals.delete(removal));
    this.#removals.add(removal);
    return removal;
  }
}

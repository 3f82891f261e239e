import { existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { AgentboxError, diskFullError } from "../contract/errors.js";
import { isDiskFull } from "../shared/disk.js";
import { ensureDir } from "../shared/files.js";
import { KeyedMutex } from "../shared/keyed-mutex.js";
import type { ServiceContext } from "../shared/service.js";
import { createOutputFiles, readStatus, readTail, writeWithMode } from "./container-io.js";
import { DockerEngine } from "./docker/docker-engine.js";
import type { ContainerState, Engine } from "./docker/engine.js";
import { untilOverdueMs, waitOrKill } from "./docker/waiting.js";
import { imageTags } from "./images/catalogue.js";
import { HELPER_STDERR_BYTES, type HelperJob, helperSpec, MAX_ANSWER_BYTES } from "./specs/helper.js";
import { containerName, roleLabels } from "./specs/identity.js";
import type { InitStatus } from "./specs/init.js";

export type { HelperJob };

const INIT_CANNOT_WRITE = 74;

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
export class Helpers {
  readonly #context: ServiceContext;
  readonly #engine: Engine;
  readonly #image: string;
  readonly #root: string;
  readonly #turns = new KeyedMutex();
  readonly #removals = new Set<Promise<void>>();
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
      void this.#turns.run(name, async () => {
        try {
          await this.#clear(name);
        } catch (error) {
          return reject(error);
        }
        const answer = this.#execute(name, job);
        await Promise.allSettled([answer]);
        resolve(answer);
        await this.#removeQuietly(name);
      });
    });
  }

  /** Resolves once no step with this key runs, be it an earlier launcher's. */
  outlast(key: string): Promise<void> {
    const name = containerName(this.#context.layout.dataDir, key);
    return this.#turns.run(name, () => this.#clear(name));
  }

  /** Clears away what an earlier launcher left, letting each step that still runs finish first. */
  async sweep(): Promise<void> {
    const containers = await this.#engine.list(roleLabels(this.#context.layout.dataDir, "helper"));
    const folders = existsSync(this.#root) ? readdirSync(this.#root) : [];
    const names = new Set([...containers.map((container) => container.name), ...folders]);
    const sweepOne = async (name: string): Promise<void> => {
      await this.#outlast(name);
      // After a close, the name may be the next launcher's.
      if (!this.#closed) await this.#removeQuietly(name);
    };
    await Promise.all([...names].map((name) => this.#turns.run(name, () => sweepOne(name))));
  }

  /** Waits for the removal of finished steps. Those that still run are left to the next launcher. */
  async close(): Promise<void> {
    this.#closed = true;
    await Promise.all(this.#removals);
  }

  async #execute(name: string, job: HelperJob): Promise<unknown> {
    const dir = ensureDir(join(this.#root, name), 0o700);
    createOutputFiles(dir);
    writeWithMode(join(dir, "stdin"), JSON.stringify(job.request), 0o644);
    const spec = helperSpec(this.#context.config, this.#image, job, dir);
    await this.#engine.create(spec);
    await this.#engine.start(name);
    await waitOrKill(this.#engine, name, untilOverdueMs(spec, Date.now()));

    const container = await this.#engine.inspect(name);
    const status = container && readStatus(dir, container);
    if (status?.ended === "exit" && status.code === 0) {
      try {
        return JSON.parse(readTail(join(dir, "stdout"), MAX_ANSWER_BYTES));
      } catch {
        // Reported below, like any other failure of the step.
      }
    }
    const stderr = readTail(join(dir, "stderr"), 2 * HELPER_STDERR_BYTES);
    this.#context.log.warn({ step: job.step, run: job.run, status, stderr }, "helper failed");
    // On a full disk, not even the answer that says so can be written.
    throw isDiskFull(dir) ? diskFullError() : failure(job.step, container, status);
  }

  /** Waits until no container of this name runs, and says whether there is one. */
  async #outlast(name: string): Promise<boolean> {
    const survivor = await this.#engine.inspect(name);
    if (survivor?.status === "running") await waitOrKill(this.#engine, name, untilOverdueMs(survivor, Date.now()));
    return survivor !== undefined;
  }

  async #clear(name: string): Promise<void> {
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

import { existsSync, readdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import type { Config } from "../../../../config/schema.js";
import { AgentboxError, diskFullError } from "../../../../contract/errors.js";
import { MAX_STEP_OUTPUT_BYTES } from "../../../../contract/internal/helper-constants.js";
import type { ServiceContext } from "../../../../service/start-service.js";
import { isDiskFull } from "../../../../util/disk-space.js";
import { parseJson } from "../../../../util/json.js";
import { KeyedMutex } from "../../../../util/keyed-mutex.js";
import { GIB, KIB } from "../../../../util/units.js";
import { containerName, LABEL_KEYS, roleLabels } from "../../sandbox/container-names.js";
import type { ContainerSpec, ContainerState, Mount } from "../../sandbox/container-spec.js";
import {
  createInitOutputFiles,
  type InitStatus,
  initCommandLine,
  initFileMounts,
  readFileTail,
  readInitStatus,
  SYSTEM_PATH,
  writeFileWithMode,
} from "../../sandbox/init-process.js";
import type { DockerEngine } from "../engine/docker-engine.js";
import { msUntilOverdue, waitForExitOrKill } from "../engine/overdue-containers.js";
import { syncDataDir } from "./sync-data-dir.js";

/** One step of src/helper, run in a container of its own. It must be safe to run again. */
export interface HelperJob {
  /** Unique to the step, such as `<run>-collect`. Jobs with one key run one after another. */
  key: string;
  step: string;
  run?: string | undefined;
  uid: number;
  gid: number;
  capabilities?: string[] | undefined;
  mounts: Mount[];
  /** Given to the step as JSON on stdin. */
  request: unknown;
  timeoutMs: number;
}

const HELPER_STDERR_BYTES = 4 * KIB;
const GRACE_MS = 2000;
/** These leave many files that are trusted later. The other steps sync the few that they write. */
const STEPS_TO_SYNC = ["checkout", "save-environment"];
/** Not /tmp, where a repository may be mounted. */
const TMP = "/.agentbox/tmp";

function helperSpec(config: Config, image: string, job: HelperJob, ioDir: string): ContainerSpec {
  const { timeoutMs } = job;
  const init = { timeoutMs, graceMs: GRACE_MS, stdoutBytes: MAX_STEP_OUTPUT_BYTES, stderrBytes: HELPER_STDERR_BYTES };
  return {
    name: containerName(config.data_dir, job.key),
    labels: {
      ...roleLabels(config.data_dir, "helper"),
      [LABEL_KEYS.step]: job.step,
      [LABEL_KEYS.lifetimeMs]: `${timeoutMs + GRACE_MS}`,
      ...(job.run && { [LABEL_KEYS.run]: job.run }),
    },
    image,
    argv: initCommandLine(init, ["node", "/.agentbox/helper/main.js"]),
    env: { PATH: SYSTEM_PATH, HOME: TMP, TMPDIR: TMP, LANG: "C.UTF-8" },
    workingDir: TMP,
    uid: job.uid,
    gid: job.gid,
    // A repository's parent folder may be open only to a group. If we run as the user, our groups are theirs.
    groups: job.uid === process.getuid?.() ? process.getgroups?.() : undefined,
    capabilities: job.capabilities ?? [],
    mounts: [...job.mounts, ...initFileMounts(ioDir, ["stdout", "stderr", "status"], join(ioDir, "stdin"))],
    tmpfs: [{ target: TMP, sizeBytes: 2 * GIB }],
    // A tight limit for agents must not keep their work from being collected.
    memoryBytes: Math.max(config.sandbox.memory, 4 * GIB),
    pids: 512,
  };
}

const INIT_CANNOT_WRITE = 74;

function stepError(step: string, container: ContainerState | undefined, status: InitStatus | undefined): AgentboxError {
  const failed = (how: string): AgentboxError =>
    new AgentboxError("repository", `The ${step} step ${how}; the launcher's log has the details.`);
  if (container?.outOfMemory) return failed("ran out of memory");
  if (container?.exitCode === INIT_CANNOT_WRITE) {
    const sentence =
      "A container cannot write the files mounted into it; check that SELinux or AppArmor allows data_dir, and run `agentbox doctor`.";
    return new AgentboxError("containment_unavailable", sentence);
  }
  // A helper is ended from outside only when the engine goes down or an operator kills it, so a repeat may work.
  if (!status || status.ended === "stopped") {
    return new AgentboxError("engine_unavailable", `The Docker engine ended the ${step} step early; try again.`);
  }
  if (status.ended === "deadline") return failed("ran out of time");
  return failed(status.code === 0 ? "gave no readable answer" : `failed with exit code ${status.code}`);
}

/** Runs each helper job in a container of its own, with the uid and mounts that the job needs. */
export class HelperContainers {
  readonly #context: ServiceContext;
  readonly #engine: DockerEngine;
  readonly #image: string;
  /** Has a folder for each container, with its stdin and its output. */
  readonly #root: string;
  readonly #mutex = new KeyedMutex();
  readonly #removals = new Set<Promise<void>>();
  #closed = false;

  constructor(context: ServiceContext, engine: DockerEngine, image: string) {
    this.#context = context;
    this.#engine = engine;
    this.#image = image;
    this.#root = join(context.layout.privateDir("launcher"), "helpers");
  }

  /** Gives the JSON that the step printed. A step that crashes or runs out of time fails as `repository`. */
  run(job: HelperJob): Promise<unknown> {
    const name = containerName(this.#context.layout.dataDir, job.key);
    return new Promise((resolve, reject) => {
      // The caller gets its answer before the container is removed. The next job with this key waits for both.
      const runAndRemove = async (): Promise<void> => {
        await this.#remove(name);
        const answer = this.#execute(name, job);
        await Promise.allSettled([answer]);
        resolve(answer);
        await this.#removeOrLog(name);
      };
      this.#mutex.run(name, runAndRemove).catch(reject);
    });
  }

  /** Resolves once no job with this key runs, even if an earlier launcher started it. */
  waitUntilIdle(key: string): Promise<void> {
    const name = containerName(this.#context.layout.dataDir, key);
    return this.#mutex.run(name, () => this.#remove(name));
  }

  /** Removes what an earlier launcher left. A step that still runs may finish first. */
  async removeLeftovers(): Promise<void> {
    const containers = await this.#engine.list(roleLabels(this.#context.layout.dataDir, "helper"));
    const folders = existsSync(this.#root) ? readdirSync(this.#root) : [];
    const names = new Set([...containers.map((container) => container.name), ...folders]);
    const removeOne = async (name: string): Promise<void> => {
      await this.#waitForStep(name);
      // After a close, the name may be the next launcher's.
      if (!this.#closed) await this.#removeOrLog(name);
    };
    await Promise.all([...names].map((name) => this.#mutex.run(name, () => removeOne(name))));
  }

  /** Waits for the removal of finished steps. Those that still run are left to the next launcher. */
  async close(): Promise<void> {
    this.#closed = true;
    await Promise.all(this.#removals);
  }

  async #execute(name: string, job: HelperJob): Promise<unknown> {
    const dir = join(this.#root, name);
    const spec = helperSpec(this.#context.config, this.#image, job, dir);
    createInitOutputFiles(dir);
    writeFileWithMode(join(dir, "stdin"), `${JSON.stringify(job.request)}\n`, 0o644);
    await this.#engine.create(spec);
    await this.#engine.start(name);
    await waitForExitOrKill(this.#engine, name, msUntilOverdue(spec));
    const succeeded = readFileTail(join(dir, "status"), 64) === "exit 0\n";
    const stdout = readFileTail(join(dir, "stdout"), MAX_STEP_OUTPUT_BYTES);
    const answer = succeeded ? parseJson(stdout) : undefined;
    if (answer !== undefined) {
      if (STEPS_TO_SYNC.includes(job.step)) await syncDataDir(this.#context);
      return answer;
    }

    const container = await this.#engine.inspect(name);
    const status = container && readInitStatus(dir, container);
    const stderr = readFileTail(join(dir, "stderr"), 2 * HELPER_STDERR_BYTES);
    this.#context.log.warn({ step: job.step, run: job.run, status, stderr }, "helper failed");
    // On a full disk, the step cannot even write the answer that says so, and there may be space again by now.
    const lostAnswer = succeeded && !stdout.endsWith("\n") && Buffer.byteLength(stdout) < MAX_STEP_OUTPUT_BYTES;
    throw lostAnswer || isDiskFull(dir) ? diskFullError() : stepError(job.step, container, status);
  }

  /** Waits until no step of this name is working, and says whether there is a container. */
  async #waitForStep(name: string): Promise<boolean> {
    const container = await this.#engine.inspect(name);
    // An earlier release started containers ahead of their request. One with an empty stdin would wait for hours.
    const lacksRequest = statSync(join(this.#root, name, "stdin"), { throwIfNoEntry: false })?.size === 0;
    if (container?.status === "running" && !lacksRequest) {
      await waitForExitOrKill(this.#engine, name, msUntilOverdue(container));
    }
    return container !== undefined;
  }

  async #remove(name: string): Promise<void> {
    if (await this.#waitForStep(name)) await this.#engine.remove(name);
    rmSync(join(this.#root, name), { recursive: true, force: true });
  }

  #removeOrLog(name: string): Promise<void> {
    const removal = this.#remove(name)
      .catch((err: unknown) => this.#context.log.warn({ err, container: name }, "a helper will be removed later"))
      .finally(() => this.#removals.delete(removal));
    this.#removals.add(removal);
    return removal;
  }
}

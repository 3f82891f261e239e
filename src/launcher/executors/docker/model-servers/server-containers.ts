import { rmSync } from "node:fs";
import { dirname } from "node:path";
import { isContainerModel, modelServerImage } from "../../../../config/models.js";
import { readSecret } from "../../../../config/read-secret.js";
import { findModel } from "../../../../config/user-and-model-lookup.js";
import { AgentboxError, hasCode } from "../../../../contract/errors.js";
import type { Gpu, ServerContainerStatus } from "../../../../contract/internal/server-container-api.js";
import { addSecretToRedact } from "../../../../service/logging.js";
import type { ServiceContext } from "../../../../service/start-service.js";
import { ensureDir } from "../../../../util/files.js";
import { KeyedMutex } from "../../../../util/keyed-mutex.js";
import type { ModelServerControl } from "../../../executor-interfaces.js";
import { roleLabels } from "../../sandbox/container-names.js";
import type { ContainerState } from "../../sandbox/container-spec.js";
import { engineErrorMessage } from "../engine/connection.js";
import type { DockerEngine } from "../engine/docker-engine.js";
import { assertGgufFiles } from "./gguf-files.js";
import { modelDirMounts } from "./model-dir.js";
import { readGpus } from "./nvidia-smi.js";
import {
  assertConfiguredGpus,
  type ModelOnGpus,
  SERVER_LABELS,
  serverContainerName,
  serverCreateOptions,
  serverFolderMounts,
  serverSettingsDigest,
} from "./server-container-spec.js";
import { ServerDockerClient } from "./server-docker-client.js";

const STOPPING = "The agentbox launcher is stopping; start it and try again.";
const NO_GPU_SUPPORT = /device driver|CDI|nvidia/i;

function readHubToken({ name, model: { hub_token_file: file } }: ModelOnGpus): string | undefined {
  const token = file && readSecret(`Model ${name}`, "token", { file }, "backend_unavailable");
  if (token) addSecretToRedact(token);
  return token;
}

function failure(cause: unknown, what: string, advice: string): AgentboxError {
  if (hasCode(cause, "engine_unavailable")) return cause;
  return new AgentboxError("backend_unavailable", `${what} (${engineErrorMessage(cause)}); ${advice}.`, { cause });
}

/** The containers of vLLM and llama.cpp. The engine is the only record of them, so a new launcher finds them as they are. */
export class ServerContainers implements ModelServerControl {
  readonly #context: ServiceContext;
  readonly #engine: DockerEngine;
  readonly #docker = new ServerDockerClient();
  readonly #mutex = new KeyedMutex();
  /** By model. A stop aborts the starts that were asked for before it. */
  readonly #startAborts = new Map<string, AbortController>();
  /** The starts under way, whose containers may not exist yet. */
  readonly #starting = new Map<string, ServerContainerStatus>();

  constructor(context: ServiceContext, engine: DockerEngine) {
    this.#context = context;
    this.#engine = engine;
  }

  /** Ends the pulls, and leaves the containers running. */
  close(): void {
    const reason = new AgentboxError("daemon_unavailable", STOPPING);
    for (const abort of this.#startAborts.values()) abort.abort(reason);
  }

  readLog(model: string): Promise<string> {
    return this.#docker.logTail(serverContainerName(this.#context.layout, model));
  }

  readGpus(): Promise<Gpu[]> {
    return readGpus(this.#context.log);
  }

  async start(name: string, gpus: number[]): Promise<void> {
    const model = findModel(this.#context.config, name);
    if (!isContainerModel(model))
      throw new AgentboxError("invalid_request", `Model ${name} does not run in a container.`);
    const placement = { name, model, gpus };
    assertConfiguredGpus(placement);
    const abort = this.#startAborts.get(name) ?? new AbortController();
    this.#startAborts.set(name, abort);
    await this.#mutex.run(name, async () => {
      const found = await this.#engine.inspect(serverContainerName(this.#context.layout, name));
      abort.signal.throwIfAborted();
      if (found?.status === "running" && found.labels[SERVER_LABELS.settings] === serverSettingsDigest(placement))
        return;
      const status: ServerContainerStatus = { model: name, gpus, state: "pulling" };
      this.#starting.set(name, status);
      await this.#replace(placement, status, abort.signal).finally(() => this.#starting.delete(name));
    });
  }

  async #replace(placement: ModelOnGpus, status: ServerContainerStatus, signal: AbortSignal): Promise<void> {
    const { name, model } = placement;
    const { layout } = this.#context;
    const image = modelServerImage(model);
    const hubToken = readHubToken(placement);
    if (model.backend === "llama_cpp" && model.model_file) assertGgufFiles(model.model_file);
    // Before a pull, which takes minutes.
    if (model.backend === "vllm" && model.model_dir) modelDirMounts(model.model_dir);
    await this.#remove(name);
    if (!(await this.#engine.hasImage(image))) {
      signal.throwIfAborted();
      const onProgress = (progress: string): void => {
        status.progress = progress;
      };
      await this.#docker.pull(image, onProgress, signal).catch((cause: unknown) => {
        const advice = "check the name, or pull it yourself with `docker pull`";
        throw failure(cause, `The image ${image} of model ${name} could not be pulled`, advice);
      });
    }
    const host = { layout, uid: process.getuid?.() ?? 0, hasBridge: await this.#docker.hasBridge(), hubToken };
    signal.throwIfAborted();
    for (const folder of Object.values(serverFolderMounts(layout, name))) ensureDir(folder, 0o700);
    try {
      await this.#docker.run(serverCreateOptions(placement, host));
    } catch (cause) {
      await this.#remove(name);
      const advice = NO_GPU_SUPPORT.test(engineErrorMessage(cause))
        ? "install the NVIDIA Container Toolkit, and check gpus and gpu_driver; `gpus: []` means the CPU"
        : "check its image, entrypoint and network";
      throw failure(cause, `The container of model ${name} could not be started`, advice);
    }
  }

  stop(name: string): Promise<void> {
    const reason = new AgentboxError("backend_unavailable", `Model ${name} was stopped while it was starting.`);
    this.#startAborts.get(name)?.abort(reason);
    this.#startAborts.delete(name);
    return this.#mutex.run(name, () => this.#remove(name));
  }

  async #remove(model: string): Promise<void> {
    const { layout, config } = this.#context;
    const name = serverContainerName(layout, model);
    await this.#engine.kill(name, "SIGTERM");
    const grace = AbortSignal.timeout(config.limits.kill_grace);
    await this.#engine.wait(name, grace).catch((error: unknown) => (grace.aborted ? undefined : Promise.reject(error)));
    await this.#engine.remove(name);
    // A server cannot bind if an old socket is there.
    rmSync(dirname(layout.backendSocket(model)), { recursive: true, force: true });
  }

  async list(): Promise<ServerContainerStatus[]> {
    const before = [...this.#starting];
    const containers = await this.#engine.list(roleLabels(this.#context.layout.dataDir, "backend"));
    // A start that overlapped the listing may have been seen half done.
    const starting = new Map([...before, ...this.#starting]);
    const finished = containers.filter(({ labels }) => !starting.has(labels[SERVER_LABELS.model] ?? ""));
    return [...starting.values(), ...(await Promise.all(finished.map((container) => this.#describe(container))))];
  }

  async #describe({ name: container, labels, status, exitCode }: ContainerState): Promise<ServerContainerStatus> {
    const name = labels[SERVER_LABELS.model] ?? "";
    const gpus = labels[SERVER_LABELS.gpus]?.match(/\d+/g)?.map(Number) ?? [];
    const known = { model: name, gpus, ...(labels[SERVER_LABELS.sleeps] && { sleeps: true }) };
    if (status !== "running") {
      const log_tail = await this.#docker.logTail(container);
      return { ...known, state: "exited", exit_code: exitCode, log_tail };
    }
    const model = this.#context.config.models[name];
    const current =
      isContainerModel(model) && labels[SERVER_LABELS.settings] === serverSettingsDigest({ name, model, gpus });
    return { ...known, state: "running", ...(!current && { outdated: true }) };
  }
}

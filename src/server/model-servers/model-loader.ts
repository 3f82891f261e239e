import { isDeepStrictEqual } from "node:util";
import { modelContainerSettings } from "../../config/model-container-settings.js";
import {
  describeModelServer,
  isContainerModel,
  isLocalModel,
  type LocalModel,
  requiredGpus,
} from "../../config/models.js";
import type { Config } from "../../config/schema.js";
import { AgentboxError } from "../../contract/errors.js";
import type { Outage } from "../../contract/internal/gateway-api.js";
import { findModelConfig, modelServerId } from "../scheduler/pools-from-config.js";
import type { SlotRequest } from "../scheduler/types.js";
import {
  type ModelServerDeps,
  ModelServerError,
  type ProgressListener,
  pollProgressDuring,
  statusCallTimeoutSignal,
} from "./polling-and-retries.js";
import { type ModelServerSupervisor, readHostGpus } from "./supervisor.js";

/** Gets a run's model ready, and reports if its server dies while the run uses it. */
export class ModelLoader {
  readonly #deps: ModelServerDeps;
  readonly #supervisor: ModelServerSupervisor;

  constructor(deps: ModelServerDeps, supervisor: ModelServerSupervisor) {
    this.#deps = deps;
    this.#supervisor = supervisor;
  }

  reloaded(before: Config): void {
    const { config, scheduler } = this.#deps;
    scheduler.reconfigure(({ id }) => {
      const [old, model] = [findModelConfig(before, id), findModelConfig(config, id)];
      if (!isContainerModel(old) || !isContainerModel(model)) return false;
      const [was, is] = [old, model].map((one) => [modelContainerSettings(id, one), requiredGpus(one)]);
      return !isDeepStrictEqual(was, is);
    });
  }

  /**
   * Resolves once the slot is granted and its model can take a request. The caller releases the slot. With `capCheck`,
   * the gateway checks the user's daily caps too, and may answer with an outage instead.
   */
  async ensureReady(
    request: SlotRequest,
    signal: AbortSignal,
    onProgress: ProgressListener,
    capCheck: { user?: string; prompt_tokens?: number } = {},
  ): Promise<Outage | undefined> {
    const { config, gateway, scheduler } = this.#deps;
    const name = request.pool;
    const model = findModelConfig(config, name);
    if (model && isLocalModel(model)) await this.#acquireAndLoad(request, model, signal, onProgress);
    else await scheduler.acquire(request, signal, onProgress);
    const checked = gateway("check_model", { model: name, ...capCheck }, signal);
    if (model?.backend !== "ollama") return (await checked)?.outage;
    onProgress(`Loading ${name}.`);
    const read = async (): Promise<string | undefined> =>
      (await gateway("model_progress", { model: name }, statusCallTimeoutSignal())).message;
    await pollProgressDuring(this.#deps.clock, checked, read, onProgress);
    return undefined;
  }

  /** Resolves with the failure once the run's model server has died, or with undefined once `stopped` fires. */
  async waitForFailure(request: SlotRequest, stopped: AbortSignal): Promise<ModelServerError | undefined> {
    await this.#supervisor.until(() => this.#currentFailure(request), stopped).catch(() => {});
    return this.#currentFailure(request);
  }

  /** Checks the model server at once, since a run may notice its death before the periodic check does. */
  async checkForFailure(request: SlotRequest): Promise<ModelServerError | undefined> {
    await this.#supervisor.containerFor(request.pool)?.checkAlive();
    return this.#currentFailure(request);
  }

  /** Resolves once the model is unloaded. */
  async unload(name: string, model: LocalModel, signal: AbortSignal): Promise<void> {
    const { gateway, scheduler } = this.#deps;
    const id = modelServerId(name, model);
    await this.#supervisor.until(() => this.#supervisor.adopted, signal);
    const { used, queued } = scheduler.load(name);
    if (used + queued > 0) {
      const sentence = `Model ${name} is in use (${used} running, ${queued} queued); wait for those tasks or cancel them.`;
      throw new AgentboxError("wrong_state", sentence);
    }
    if (model.backend === "ollama") {
      await gateway("ollama_unload", { model: name, all: false, only: true }, signal);
      const { loaded } = await gateway("ollama_loaded", { model: name }, signal);
      if (scheduler.modelsInUse(id).length > 0 || loaded.some(({ ours }) => ours)) return;
    }
    const phase = (): string | undefined => scheduler.modelServers.get(id)?.phase;
    if (phase() === "starting" || phase() === "ready") scheduler.advance(id, "stopping");
    await this.#supervisor.until(() => phase() !== "stopping", signal);
    await this.#supervisor.sleepers.stop(id, "it was unloaded");
  }

  #currentFailure({ run, pool }: SlotRequest): ModelServerError | undefined {
    const model = findModelConfig(this.#deps.config, pool);
    if (!this.#supervisor.adopted || !isContainerModel(model)) return undefined;
    if (this.#deps.scheduler.holds(run)) return this.#supervisor.containerFor(pool)?.failure;
    return new ModelServerError(
      `${describeModelServer(pool, model)} was lost while agentbox restarted; the next task starts it again.`,
    );
  }

  async #acquireAndLoad(
    request: SlotRequest,
    model: LocalModel,
    signal: AbortSignal,
    onProgress: ProgressListener,
  ): Promise<void> {
    const { scheduler } = this.#deps;
    if (!this.#supervisor.adopted)
      onProgress("Waiting for the launcher and the gateway to say which models are loaded.");
    await this.#supervisor.until(() => this.#supervisor.adopted, signal);
    for (; ; scheduler.release(request.run)) {
      await scheduler.acquire(request, signal, onProgress);
      if (model.backend === "ollama") return;
      const container = this.#supervisor.containerFor(request.pool);
      if (!container) {
        await this.#requireGpus(request.pool, model);
      } else if (container.up) {
        // A server that died since its last task is started again for this one.
        await container.checkAlive();
        if (!container.failure) return;
      } else {
        await this.#supervisor.until(() => {
          onProgress(container.progress);
          return container.up || container.failure;
        }, signal);
        if (!container.failure) return;
        // A container from before the restart may have died before this task came, so it is started again.
        if (!container.adopted) throw container.failure;
      }
    }
  }

  /** The GPUs are counted again, since the driver may not have been up at the last count. */
  async #requireGpus(name: string, model: LocalModel): Promise<void> {
    const { config, scheduler } = this.#deps;
    const wanted = requiredGpus(model);
    if (!("count" in wanted)) return;
    const hostGpus = await readHostGpus(this.#deps);
    scheduler.setHostGpus(hostGpus);
    if (hostGpus.length >= wanted.count) return;
    const source = config.gpus ? "gpus in the config names" : "nvidia-smi shows the launcher";
    const sentence = `Model ${name} has gpu_count ${wanted.count}, but ${source} ${hostGpus.length}; lower it, or list this host's GPUs as gpus in the config.`;
    throw new ModelServerError(sentence);
  }
}

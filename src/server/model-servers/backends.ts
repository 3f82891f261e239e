import { isDeepStrictEqual } from "node:util";
import { gpusWanted, isLocalModel, type LocalModel } from "../../config/models.js";
import type { Config } from "../../config/schema.js";
import { AgentboxError } from "../../contract/errors.js";
import { engineOf, modelOf, modelsOn } from "../scheduler/pools.js";
import type { Claim } from "../scheduler/state.js";
import { readHostGpus } from "./adopt.js";
import { Engines } from "./engines.js";
import { BackendFailure, type BackendIo, briefly, type Tell, withProgress } from "./io.js";

/** What a vLLM container is made from. */
const CONTAINER_SETTINGS = [
  "image",
  "entrypoint",
  "args",
  "env",
  "served_name",
  "context_window",
  "gpus",
  "gpu_count",
  "gpu_driver",
  "shm_size",
  "memory",
  "network",
] as const;

/** Whose task a model is checked for, so that the daily caps are looked at too. */
interface Purpose {
  user?: string;
  prompt_tokens?: number;
}

/** Models as runs see them: one gets ready under a lease, and may be lost while that is held. */
export class Backends {
  readonly #io: BackendIo;
  readonly #engines: Engines;

  constructor(io: BackendIo) {
    this.#io = io;
    this.#engines = new Engines(io);
  }

  adopt(): void {
    this.#engines.adopt();
  }

  reloaded(before: Config): void {
    const { config, scheduler } = this.#io;
    scheduler.reconfigure(({ id }) => {
      const [old, model] = [modelOf(before, id), modelOf(config, id)];
      if (old?.backend !== "vllm" || model?.backend !== "vllm") return false;
      return CONTAINER_SETTINGS.some((key) => !isDeepStrictEqual(old[key], model[key]));
    });
  }

  close(): void {
    this.#engines.close();
  }

  /** Resolves once the claim is granted and its model can take a request. The caller releases the claim. */
  async ready(claim: Claim, signal: AbortSignal, tell: Tell, purpose: Purpose = {}): Promise<void> {
    const { config, gateway, scheduler } = this.#io;
    const name = claim.pool;
    const model = modelOf(config, name);
    if (model && isLocalModel(model)) await this.#lease(claim, model, signal, tell);
    else await scheduler.acquire(claim, signal, tell);
    const checked = gateway("check_model", { model: name, ...purpose }, signal);
    if (model?.backend !== "ollama") {
      await checked;
      return;
    }
    tell(`Loading ${name}.`);
    const read = async (): Promise<string | undefined> =>
      (await gateway("model_progress", { model: name }, briefly())).message;
    await withProgress(this.#io, checked, read, tell);
  }

  /** Resolves with the failure once the run's model is lost, and with nothing once `over` fires. */
  async lost(claim: Claim, over: AbortSignal): Promise<BackendFailure | undefined> {
    await this.#engines.until(() => this.#failureOf(claim), over).catch(() => {});
    return this.#failureOf(claim);
  }

  /** Looks now, for a run that may have noticed the loss before we did. */
  async diagnose(claim: Claim): Promise<BackendFailure | undefined> {
    await this.#engines.lifeOf(claim.pool)?.look();
    return this.#failureOf(claim);
  }

  /** Resolves once the model is out of memory. */
  async unload(name: string, model: LocalModel, signal: AbortSignal): Promise<void> {
    const { config, gateway, scheduler } = this.#io;
    const id = engineOf(name, model);
    await this.#engines.until(() => this.#engines.adopted, signal);
    const { used, queued } = scheduler.load(name);
    if (used + queued > 0) {
      const sentence = `Model ${name} is in use (${used} running, ${queued} queued); wait for those tasks or cancel them.`;
      throw new AgentboxError("wrong_state", sentence);
    }
    if (model.backend === "ollama") {
      await gateway("ollama_unload", { model: name, all: false, only: true }, signal);
      const { loaded } = await gateway("ollama_loaded", { model: name }, signal);
      const isBusy = modelsOn(config, id).some(([other]) => scheduler.load(other).used > 0);
      if (isBusy || loaded.some(({ ours }) => ours)) return;
    }
    const phase = (): string | undefined => scheduler.engines.get(id)?.phase;
    if (phase() === "starting" || phase() === "ready") scheduler.advance(id, "stopping");
    await this.#engines.until(() => phase() !== "stopping", signal);
  }

  #failureOf({ run, pool }: Claim): BackendFailure | undefined {
    if (!this.#engines.adopted || modelOf(this.#io.config, pool)?.backend !== "vllm") return undefined;
    if (this.#io.scheduler.holds(run)) return this.#engines.lifeOf(pool)?.failure;
    return new BackendFailure(`The vLLM server of ${pool} went away during a restart; the next task starts it again.`);
  }

  async #lease(claim: Claim, model: LocalModel, signal: AbortSignal, tell: Tell): Promise<void> {
    const { scheduler } = this.#io;
    if (!this.#engines.adopted) tell("Waiting for the launcher and the gateway to say which models are loaded.");
    await this.#engines.until(() => this.#engines.adopted, signal);
    for (; ; scheduler.release(claim.run)) {
      await scheduler.acquire(claim, signal, tell);
      if (model.backend === "ollama") return;
      const life = this.#engines.lifeOf(claim.pool);
      if (!life) {
        await this.#requireGpus(claim.pool, model);
      } else if (life.up) {
        // One that has died since its last task is started again for this one.
        await life.look();
        if (!life.failure) return;
      } else {
        await this.#engines.until(() => {
          tell(life.progress);
          return life.up || life.failure;
        }, signal);
        if (!life.failure) return;
        // An adopted one may have been dead, or being stopped, before this task came.
        if (!life.adopted) throw life.failure;
      }
    }
  }

  /** The GPUs are counted again, since the driver may not have been up at the last count. */
  async #requireGpus(name: string, model: LocalModel): Promise<void> {
    const { config, scheduler } = this.#io;
    const wanted = gpusWanted(model);
    if (!("count" in wanted)) return;
    const hostGpus = await readHostGpus(this.#io);
    scheduler.setHostGpus(hostGpus);
    if (hostGpus.length >= wanted.count) return;
    const source = config.gpus ? "gpus in the config names" : "nvidia-smi shows the launcher";
    const sentence = `Model ${name} has gpu_count ${wanted.count}, but ${source} ${hostGpus.length}; lower it, or list this host's GPUs as gpus in the config.`;
    throw new BackendFailure(sentence);
  }
}

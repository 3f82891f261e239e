import { EventEmitter, once, setMaxListeners } from "node:events";
import { isContainerModel, requiredGpus, sleepsWhenSwapped } from "../../config/models.js";
import { errorMessage } from "../../util/errors.js";
import { sleepOnClock } from "../scheduler/clock.js";
import {
  findModelConfig,
  listLocalModels,
  listOllamaServers,
  modelServerId,
  type OllamaServer,
} from "../scheduler/pools-from-config.js";
import type { ModelServerPhase, ModelServerState } from "../scheduler/types.js";
import { type ContainerStatusWithSleep, findRunningServers } from "./find-running-servers.js";
import { GpuClearer } from "./gpu-clearer.js";
import {
  MODEL_POLL_MS,
  type ModelServerDeps,
  retryForever,
  retryModelServerCall,
  statusCallTimeoutSignal,
} from "./polling-and-retries.js";
import { ServerContainer } from "./server-container.js";
import { putToSleep } from "./sleep-and-wake.js";
import { SleepingServers } from "./sleeping-servers.js";

/** The GPUs that a model with `gpu_count` chooses from. */
export async function readHostGpus({ config, launcher }: ModelServerDeps): Promise<number[]> {
  if (config.gpus) return config.gpus;
  if (!listLocalModels(config).some(([, model]) => "count" in requiredGpus(model))) return [];
  return (await launcher("read_gpus", {}, statusCallTimeoutSignal())).gpus.map(({ index }) => index);
}

/** Starts and stops model servers as the scheduler decides, and reports their phases back to it. */
export class ModelServerSupervisor {
  adopted = false;
  readonly sleepers: SleepingServers;
  readonly #deps: ModelServerDeps;
  readonly #closed = new AbortController();
  readonly #changes = new EventEmitter().setMaxListeners(0);
  readonly #containers = new Map<string, ServerContainer>();
  readonly #found = new Map<string, ContainerStatusWithSleep>();
  readonly #gpuChecker: GpuClearer;

  constructor(deps: ModelServerDeps) {
    this.#deps = deps;
    this.sleepers = new SleepingServers(deps, this.#closed.signal);
    this.#gpuChecker = new GpuClearer(deps, this.sleepers, this.#closed.signal);
    setMaxListeners(0, this.#closed.signal);
    deps.scheduler.on("modelServer", (server, step) => this.#onPhaseChange(server, step));
  }

  /** Takes over the model servers that are already running. The runs' slots must have been restored first. */
  adopt(): void {
    this.#background(this.#adopt());
  }

  containerFor(model: string): ServerContainer | undefined {
    return this.#containers.get(model);
  }

  /** Resolves once the condition holds. It is checked after every change to a model server. */
  async until(condition: () => unknown, signal: AbortSignal): Promise<void> {
    while (!condition()) await once(this.#changes, "change", { signal });
  }

  /** Leaves every model loaded, so that a restart does not have to load them again. */
  close(): void {
    this.#closed.abort();
    this.#deps.scheduler.close();
    for (const container of this.#containers.values()) container.end();
  }

  async #adopt(): Promise<void> {
    const deps = this.#deps;
    const { config, scheduler } = deps;
    const { owners, ollama, sleeping, lost, hostGpus } = await retryForever(
      deps,
      this.#closed.signal,
      "find the loaded models",
      async () => ({ ...(await findRunningServers(deps)), hostGpus: await readHostGpus(deps) }),
    );
    for (const { model, gpus } of sleeping) this.sleepers.add(model, gpus);
    for (const { model } of lost) this.sleepers.remove(model, "it does not answer");
    for (const status of owners) {
      const { model: id, gpus, outdated } = status;
      this.#found.set(id, status);
      const isKnown = isContainerModel(findModelConfig(config, id));
      scheduler.addModelServer({ id, gpus, retiring: outdated }, isKnown ? "starting" : "stopping");
    }
    this.#found.clear();
    for (const { id, gpus } of ollama) scheduler.addModelServer({ id, gpus }, "ready");
    for (const [name, model] of listLocalModels(config)) {
      // A slot on a model server that is gone is released. Its run queues again, or is stopped if it had started.
      if (!scheduler.modelServers.has(modelServerId(name, model)))
        for (const run of scheduler.holders(name).keys()) scheduler.release(run);
    }
    scheduler.setHostGpus(hostGpus);
    this.adopted = true;
    this.#changes.emit("change");
  }

  #onPhaseChange(server: ModelServerState, step: ModelServerPhase | "gone"): void {
    const { id, gpus } = server;
    this.#deps.log.info({ server: id, gpus, step }, "a model server changed phase");
    if (step === "clearing") this.#background(this.#gpuChecker.clear(server));
    if (step === "starting") this.#start(server);
    if (step === "stopping") this.#background(this.#stop(server));
    if (step === "gone") this.#containers.delete(id);
    this.#changes.emit("change");
  }

  #ollamaServer(id: string): OllamaServer | undefined {
    return listOllamaServers(this.#deps.config).find((server) => server.id === id);
  }

  #start(server: ModelServerState): void {
    if (this.#ollamaServer(server.id)) {
      // agentbox does not start Ollama. Each run loads its own model once it has a slot.
      this.#deps.scheduler.advance(server.id, "ready");
      return;
    }
    const container = new ServerContainer(this.#deps, server, this.sleepers, () => this.#changes.emit("change"));
    this.#containers.set(server.id, container);
    container.begin(this.#found.get(server.id));
  }

  /** Whether a server now sleeps, instead of having to be stopped. */
  async #tryToSleep(server: ModelServerState): Promise<boolean> {
    const { id, gpus, displaced, retiring } = server;
    if (!displaced || retiring || !sleepsWhenSwapped(findModelConfig(this.#deps.config, id))) return false;
    const problem = await putToSleep(this.#deps, server, this.#closed.signal);
    if (problem) this.#deps.log.warn({ model: id }, `${id} cannot sleep (${problem.cause}), so it is stopped`);
    else this.sleepers.add(id, gpus);
    return !problem;
  }

  async #stop(server: ModelServerState): Promise<void> {
    const { id } = server;
    const { clock, gateway, launcher, log, scheduler } = this.#deps;
    const { signal } = this.#closed;
    const ollama = this.#ollamaServer(id);
    this.#containers.get(id)?.end();
    if (ollama) {
      const unload = (): Promise<unknown> => gateway("ollama_unload", { model: ollama.model, all: false }, signal);
      // A failure is only logged, since the GPUs are checked again before their next use.
      await retryModelServerCall(clock, signal, unload).catch(
        (error) => signal.aborted || log.warn(errorMessage(error)),
      );
    } else if (!(await this.#tryToSleep(server))) {
      await retryForever(this.#deps, signal, `stop ${id}`, () => launcher("stop_backend", { model: id }, signal));
    }
    // The runs of a dead server must end first, or they would take a new server for their own.
    while (scheduler.modelsInUse(id).length > 0) await sleepOnClock(clock, MODEL_POLL_MS, signal);
    scheduler.advance(id, "gone");
  }

  #background(work: Promise<void>): void {
    work.catch(
      (error) => this.#closed.signal.aborted || this.#deps.log.error({ err: error }, "a model server's step failed"),
    );
  }
}

import { EventEmitter, once, setMaxListeners } from "node:events";
import type { BackendStatus } from "../../contract/internal/model-server-api.js";
import { messageOf } from "../../util/errors.js";
import { isAway } from "../lifecycle/drive.js";
import { pause } from "../scheduler/clock.js";
import { engineOf, localModels, modelOf, modelsOn } from "../scheduler/pools.js";
import type { Engine, EnginePhase } from "../scheduler/state.js";
import { findSurvivors } from "./adopt.js";
import { Clearing } from "./clearing.js";
import { type BackendIo, POLL_MS, retry } from "./io.js";
import { type OllamaServer, ollamaServers } from "./ollama.js";
import { VllmLife } from "./vllm.js";

/** Carries out what the scheduler decides about engines, and tells it what became of them. */
export class Engines {
  adopted = false;
  readonly #io: BackendIo;
  readonly #closed = new AbortController();
  readonly #changes = new EventEmitter().setMaxListeners(0);
  readonly #lives = new Map<string, VllmLife>();
  readonly #found = new Map<string, BackendStatus>();
  readonly #clearing: Clearing;

  constructor(io: BackendIo) {
    this.#io = io;
    this.#clearing = new Clearing(io, this.#closed.signal);
    setMaxListeners(0, this.#closed.signal);
    io.scheduler.onEngine((engine, step) => this.#follow(engine, step));
  }

  /** Takes over what the last server left running. The leases of its runs must have been restored. */
  adopt(): void {
    this.#background(this.#adopt());
  }

  lifeOf(model: string): VllmLife | undefined {
    return this.#lives.get(model);
  }

  /** Resolves once the condition holds, which is tried after every change to an engine. */
  async until(condition: () => unknown, signal: AbortSignal): Promise<void> {
    while (!condition()) await once(this.#changes, "change", { signal });
  }

  /** Leaves every model loaded, for the next server. */
  close(): void {
    this.#closed.abort();
    this.#io.scheduler.close();
    for (const life of this.#lives.values()) life.end();
  }

  async #adopt(): Promise<void> {
    const { config, scheduler } = this.#io;
    const { containers, servers, hostGpus } = await this.#insist("find the loaded models", () =>
      findSurvivors(this.#io),
    );
    for (const status of containers) {
      const { model: id, gpus, outdated } = status;
      this.#found.set(id, status);
      const isKnown = modelOf(config, id)?.backend === "vllm";
      scheduler.addEngine({ id, gpus, retiring: outdated }, isKnown ? "starting" : "stopping");
    }
    this.#found.clear();
    for (const { id, gpus } of servers) scheduler.addEngine({ id, gpus }, "ready");
    for (const [name, model] of localModels(config)) {
      // A lease on an engine that is gone is void. Its run waits again if it has not begun, and is stopped if it has.
      if (!scheduler.engines.has(engineOf(name, model)))
        for (const run of scheduler.holders(name)) scheduler.release(run);
    }
    scheduler.setHostGpus(hostGpus);
    this.adopted = true;
    this.#changes.emit("change");
  }

  #follow(engine: Engine, step: EnginePhase | "gone"): void {
    const { id, gpus } = engine;
    this.#io.log.info({ engine: id, gpus, step }, "an engine changed");
    if (step === "clearing") this.#background(this.#clearing.clear(engine));
    if (step === "starting") this.#start(engine);
    if (step === "stopping") this.#background(this.#stop(engine));
    if (step === "gone") this.#lives.delete(id);
    this.#changes.emit("change");
  }

  #server(id: string): OllamaServer | undefined {
    return ollamaServers(this.#io.config).find((server) => server.id === id);
  }

  #start(engine: Engine): void {
    if (this.#server(engine.id)) {
      // The server is not ours to start. Each run has its own model loaded, under its lease.
      this.#io.scheduler.advance(engine.id, "ready");
      return;
    }
    const life = new VllmLife(this.#io, engine, () => this.#changes.emit("change"));
    this.#lives.set(engine.id, life);
    life.begin(this.#found.get(engine.id));
  }

  async #stop({ id }: Engine): Promise<void> {
    const { clock, config, gateway, launcher, log, scheduler } = this.#io;
    const { signal } = this.#closed;
    const server = this.#server(id);
    this.#lives.get(id)?.end();
    if (server) {
      const unload = (): Promise<unknown> => gateway("ollama_unload", { model: server.model, all: false }, signal);
      // Whoever gets these GPUs next makes sure that it is empty.
      await retry(this.#io, signal, unload).catch((error) => signal.aborted || log.warn(messageOf(error)));
    } else {
      await this.#insist(`stop ${id}`, () => launcher("stop_backend", { model: id }, signal));
    }
    // The runs of an engine that died must end before a new one could be taken for theirs.
    while (modelsOn(config, id).some(([name]) => scheduler.load(name).used > 0)) await pause(clock, POLL_MS, signal);
    scheduler.advance(id, "gone");
  }

  /** For a step without which no GPU can be handed on. */
  #insist<T>(what: string, step: () => Promise<T>): Promise<T> {
    let lastCause = "";
    return retry(this.#io, this.#closed.signal, step, (error) => {
      const cause = messageOf(error);
      if (cause !== lastCause && !isAway(error)) this.#io.log.warn(`could not ${what} yet: ${cause}`);
      lastCause = cause;
      return true;
    });
  }

  #background(work: Promise<void>): void {
    work.catch((error) => this.#closed.signal.aborted || this.#io.log.error({ err: error }, "an engine's step failed"));
  }
}

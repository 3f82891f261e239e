import { sleepOnClock } from "../scheduler/clock.js";
import { modelsOnServer } from "../scheduler/pools-from-config.js";
import { type ModelServerDeps, retryForever, statusCallTimeoutSignal } from "./polling-and-retries.js";

const WATCH_MS = 5000;

/** The vLLM containers that sleep. They own no GPU, but keep host memory and a little on their GPUs. */
export class SleepingServers {
  readonly #deps: ModelServerDeps;
  readonly #closed: AbortSignal;
  readonly #watches = new Map<string, AbortController>();
  readonly #stops = new Map<string, Promise<void>>();

  constructor(deps: ModelServerDeps, closed: AbortSignal) {
    this.#deps = deps;
    this.#closed = closed;
    closed.addEventListener("abort", () => {
      for (const watch of this.#watches.values()) watch.abort();
    });
  }

  add(id: string, gpus: readonly number[]): void {
    this.#closed.throwIfAborted();
    const watch = new AbortController();
    this.#watches.set(id, watch);
    this.#deps.scheduler.setSleeping(id, gpus);
    this.#deps.log.info({ model: id, gpus }, "a model server sleeps");
    // It rejects only when it is aborted.
    this.#watch(id, watch.signal).catch(() => {});
  }

  /** Those that sleep on any of these GPUs, the longest asleep first. */
  on(gpus: readonly number[]): string[] {
    return [...this.#deps.scheduler.sleeping].flatMap(([id, own]) => (own.some((gpu) => gpus.includes(gpu)) ? id : []));
  }

  /** Hands a container over to be woken or replaced. Resolves with whether it sleeps, once no stop can hit it any more. */
  async take(id: string): Promise<boolean> {
    const sleeps = this.#forget(id);
    await this.#stops.get(id);
    return sleeps;
  }

  /** Resolves once the model has no sleeping container. */
  async stop(id: string, why: string): Promise<void> {
    if (this.#forget(id)) this.remove(id, why);
    await this.#stops.get(id);
  }

  /** Begins to stop a container that owns no GPU. */
  remove(id: string, why: string): void {
    const deps = this.#deps;
    deps.log.info({ model: id }, `stopping a sleeping model server, because ${why}`);
    const stop = (): Promise<unknown> => deps.launcher("stop_backend", { model: id }, this.#closed);
    const stopped = retryForever(deps, this.#closed, `stop ${id}`, stop).then(() => void this.#stops.delete(id));
    stopped.catch(() => {});
    this.#stops.set(id, stopped);
  }

  /** Resolves once those that are being stopped have given their memory back. */
  async stopsEnded(): Promise<void> {
    await Promise.all(this.#stops.values());
  }

  #forget(id: string): boolean {
    this.#watches.get(id)?.abort();
    this.#deps.scheduler.setSleeping(id, undefined);
    return this.#watches.delete(id);
  }

  async #watch(id: string, signal: AbortSignal): Promise<void> {
    const { clock, config, launcher, scheduler } = this.#deps;
    for (let wantedAt = clock.now(); ; await sleepOnClock(clock, WATCH_MS, signal)) {
      const listed = await launcher("list_backends", {}, statusCallTimeoutSignal()).catch(() => undefined);
      signal.throwIfAborted();
      if (scheduler.load(id).queued > 0) wantedAt = clock.now();
      if (!listed) continue;
      const status = listed.backends.find(({ model }) => model === id);
      if (status?.state !== "running") return this.stop(id, "it has died");
      if (status.outdated) return this.stop(id, "its settings have changed");
      const idleMs = modelsOnServer(config, id)[0]?.[1].idle_timeout ?? 0;
      if (clock.now() - wantedAt >= idleMs) return this.stop(id, "its idle_timeout has passed");
    }
  }
}

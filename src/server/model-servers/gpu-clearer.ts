import { errorMessage } from "../../util/errors.js";
import { formatBytes, GIB, MIB } from "../../util/units.js";
import { sleepOnClock } from "../scheduler/clock.js";
import { listLocalModels, listOllamaServers, type OllamaServer } from "../scheduler/pools-from-config.js";
import type { ModelServerState } from "../scheduler/types.js";
import { MODEL_POLL_MS, type ModelServerDeps, statusCallTimeoutSignal } from "./polling-and-retries.js";
import type { SleepingServers } from "./sleeping-servers.js";

type BlockedGpus = Map<number, string>;

const RECHECK_MS = 2000;
/** What a sleeping vLLM may keep on each of its GPUs. About half of this is usual. */
const SLEEPER_BYTES = 2 * GIB;

function markUnchecked(gpus: readonly number[], error: unknown): BlockedGpus {
  return new Map(gpus.map((gpu) => [gpu, `which could not be confirmed free (${errorMessage(error)})`]));
}

/** The GPUs on which another program holds memory. Models that the `excused` servers have loaded do not count. */
async function findUsedByOthers(
  deps: ModelServerDeps,
  gpus: readonly number[],
  excused: OllamaServer[],
): Promise<BlockedGpus> {
  const found: BlockedGpus = new Map();
  if (gpus.length === 0) return found;
  for (const { index, used_mib = 0 } of (await deps.launcher("read_gpus", {}, statusCallTimeoutSignal())).gpus) {
    const sleepers = [...deps.scheduler.sleeping.values()].filter((own) => own.includes(index)).length;
    const allowed = deps.config.limits.foreign_gpu_memory + sleepers * SLEEPER_BYTES;
    if (!gpus.includes(index) || used_mib * MIB <= allowed) continue;
    found.set(index, `where another program holds ${formatBytes(used_mib * MIB)}`);
  }
  for (const server of excused.filter((candidate) => candidate.gpus.some((gpu) => found.has(gpu)))) {
    const { loaded } = await deps.gateway("ollama_loaded", { model: server.model }, statusCallTimeoutSignal());
    if (loaded.length > 0) for (const gpu of server.gpus) found.delete(gpu);
  }
  return found;
}

/** Unloads Ollama from GPUs and checks that they are free before a model server gets them. Busy GPUs are polled. */
export class GpuClearer {
  readonly #deps: ModelServerDeps;
  readonly #sleepers: SleepingServers;
  readonly #closed: AbortSignal;
  #polling = false;

  constructor(deps: ModelServerDeps, sleepers: SleepingServers, closed: AbortSignal) {
    this.#sleepers = sleepers;
    this.#deps = deps;
    this.#closed = closed;
  }

  async clear(server: ModelServerState): Promise<void> {
    const { scheduler } = this.#deps;
    const blockedGpus = await this.#unloadAndCheck(server).catch((error) => markUnchecked(server.gpus, error));
    if (this.#closed.aborted) return;
    scheduler.setBlockedGpus(server.gpus, blockedGpus);
    scheduler.advance(server.id, blockedGpus.size > 0 ? "gone" : "cleared");
    if (!this.#polling) await this.#pollBlockedGpus();
  }

  async #unloadAndCheck({ id, gpus }: ModelServerState): Promise<BlockedGpus> {
    const deps = this.#deps;
    const sharing = listOllamaServers(deps.config).filter((server) => server.gpus.some((gpu) => gpus.includes(gpu)));
    // This is done every time, since anyone can load a model in Ollama without our knowing.
    for (const { model } of sharing.filter((server) => server.id !== id)) {
      await deps.gateway("ollama_unload", { model, all: true }, this.#closed);
    }
    const own = sharing.filter((server) => server.id === id);
    for (;;) {
      await this.#sleepers.stopsEnded();
      const found = await this.#readTwice(gpus, own);
      // Whose memory it is cannot be told, so the sleepers go one by one. The one that is to wake goes last.
      const sleepers = this.#sleepers.on([...found.keys()]);
      const next = sleepers.find((other) => other !== id) ?? sleepers[0];
      if (!next) return found;
      await this.#sleepers.stop(next, `too much GPU memory is in use for ${id}`);
    }
  }

  async #readTwice(gpus: readonly number[], excused: OllamaServer[]): Promise<BlockedGpus> {
    const found = await findUsedByOthers(this.#deps, gpus, excused);
    if (found.size === 0) return found;
    // The driver gives memory back a moment after its process has ended.
    await sleepOnClock(this.#deps.clock, 2 * MODEL_POLL_MS, this.#closed);
    return findUsedByOthers(this.#deps, gpus, excused);
  }

  /** Reads the blocked GPUs again for as long as a task waits for a local model. */
  async #pollBlockedGpus(): Promise<void> {
    const deps = this.#deps;
    const { config, scheduler } = deps;
    this.#polling = true;
    while (scheduler.blockedGpus.size > 0) {
      await sleepOnClock(deps.clock, RECHECK_MS, this.#closed);
      const gpus = [...scheduler.blockedGpus.keys()];
      const wanted = listLocalModels(config).some(([name]) => scheduler.load(name).queued > 0);
      const found = wanted
        ? await findUsedByOthers(deps, gpus, listOllamaServers(config)).catch((error) => markUnchecked(gpus, error))
        : new Map();
      scheduler.setBlockedGpus(gpus, found);
    }
    this.#polling = false;
  }
}

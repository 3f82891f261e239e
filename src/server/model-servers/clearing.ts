import { messageOf } from "../../util/errors.js";
import { formatBytes, MIB } from "../../util/units.js";
import { pause } from "../scheduler/clock.js";
import { localModels } from "../scheduler/pools.js";
import type { Engine } from "../scheduler/state.js";
import { type BackendIo, briefly, POLL_MS } from "./io.js";
import { type OllamaServer, ollamaServers } from "./ollama.js";

type Obstacles = Map<number, string>;

const RECHECK_MS = 2000;

function unchecked(gpus: readonly number[], error: unknown): Obstacles {
  return new Map(gpus.map((gpu) => [gpu, `which could not be confirmed free (${messageOf(error)})`]));
}

/** The GPUs on which another program holds memory. What one of `excused` has loaded is not another program's. */
async function findForeign(io: BackendIo, gpus: readonly number[], excused: OllamaServer[]): Promise<Obstacles> {
  const found: Obstacles = new Map();
  if (gpus.length === 0) return found;
  for (const { index, used_mib = 0 } of (await io.launcher("read_gpus", {}, briefly())).gpus) {
    if (!gpus.includes(index) || used_mib * MIB <= io.config.limits.foreign_gpu_memory) continue;
    found.set(index, `where another program holds ${formatBytes(used_mib * MIB)}`);
  }
  for (const server of excused.filter((candidate) => candidate.gpus.some((gpu) => found.has(gpu)))) {
    const { loaded } = await io.gateway("ollama_loaded", { model: server.model }, briefly());
    if (loaded.length > 0) for (const gpu of server.gpus) found.delete(gpu);
  }
  return found;
}

/** Makes sure that GPUs are empty before an engine gets them, and follows those that are not. */
export class Clearing {
  readonly #io: BackendIo;
  readonly #closed: AbortSignal;
  #following = false;

  constructor(io: BackendIo, closed: AbortSignal) {
    this.#io = io;
    this.#closed = closed;
  }

  async clear(engine: Engine): Promise<void> {
    const { scheduler } = this.#io;
    const obstacles = await this.#empty(engine).catch((error) => unchecked(engine.gpus, error));
    if (this.#closed.aborted) return;
    scheduler.setObstacles(engine.gpus, obstacles);
    scheduler.advance(engine.id, obstacles.size > 0 ? "gone" : "cleared");
    if (!this.#following) await this.#follow();
  }

  async #empty({ id, gpus }: Engine): Promise<Obstacles> {
    const io = this.#io;
    const sharing = ollamaServers(io.config).filter((server) => server.gpus.some((gpu) => gpus.includes(gpu)));
    // Asked every time: anyone can load a model there without our knowing.
    for (const { model } of sharing.filter((server) => server.id !== id)) {
      await io.gateway("ollama_unload", { model, all: true }, this.#closed);
    }
    const own = sharing.filter((server) => server.id === id);
    const found = await findForeign(io, gpus, own);
    if (found.size === 0) return found;
    // The driver gives memory back a moment after its process has ended.
    await pause(io.clock, 2 * POLL_MS, this.#closed);
    return findForeign(io, gpus, own);
  }

  /** Reads the blocked GPUs again for as long as a task waits for a local model. */
  async #follow(): Promise<void> {
    const io = this.#io;
    const { config, scheduler } = io;
    this.#following = true;
    while (scheduler.obstacles.size > 0) {
      await pause(io.clock, RECHECK_MS, this.#closed);
      const gpus = [...scheduler.obstacles.keys()];
      const wanted = localModels(config).some(([name]) => scheduler.load(name).queued > 0);
      const found = wanted
        ? await findForeign(io, gpus, ollamaServers(config)).catch((error) => unchecked(gpus, error))
        : new Map();
      scheduler.setObstacles(gpus, found);
    }
    this.#following = false;
  }
}

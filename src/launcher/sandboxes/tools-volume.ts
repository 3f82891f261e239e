import { KeyedMutex } from "../../shared/keyed-mutex.js";
import type { Engine, Mount } from "../docker/engine.js";
import { toolsFillerSpec, toolsMount } from "../specs/tools.js";

/** The volume that brings init and the built-in agents into an operator's own image. */
export class ToolsVolume {
  readonly #engine: Engine;
  readonly #dataDir: string;
  readonly #image: string;
  readonly #turns = new KeyedMutex();
  #filled = false;

  constructor(engine: Engine, dataDir: string, sandboxImage: string) {
    this.#engine = engine;
    this.#dataDir = dataDir;
    this.#image = sandboxImage;
  }

  /** Fills the volume at its first use by this process, and again if it was pruned. */
  mount(): Promise<Mount> {
    const mount = toolsMount(this.#dataDir, this.#image);
    const filler = toolsFillerSpec(this.#dataDir, this.#image);
    return this.#turns.run("fill", async () => {
      const volumes = await this.#engine.listVolumes(filler.labels);
      if (this.#filled && volumes.includes(mount.source)) return mount;
      this.#filled = false;
      await this.#engine.remove(filler.name);
      // One from before may be outdated or half copied. One that a sandbox uses was whole, and stays.
      for (const volume of volumes) await this.#engine.removeVolume(volume);
      await this.#engine.create(filler);
      await this.#engine.remove(filler.name);
      this.#filled = true;
      return mount;
    });
  }
}

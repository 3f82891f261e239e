import { KeyedMutex } from "../../../../util/keyed-mutex.js";
import type { Engine, Mount } from "../engine/engine.js";
import { toolsFillerSpec, toolsMount } from "../specs/tools.js";

/** The volumes that bring init and the built-in agents into an operator's own image. */
export class ToolsVolume {
  readonly #engine: Engine;
  readonly #dataDir: string;
  readonly #mutex = new KeyedMutex();
  readonly #filled = new Set<string>();

  constructor(engine: Engine, dataDir: string) {
    this.#engine = engine;
    this.#dataDir = dataDir;
  }

  /** Fills the volume of one of our images at its first use by this process, and again if it was pruned. */
  mount(image: string): Promise<Mount> {
    const mount = toolsMount(this.#dataDir, image);
    const filler = toolsFillerSpec(this.#dataDir, image);
    return this.#mutex.run("fill", async () => {
      const volumes = await this.#engine.listVolumes(filler.labels);
      if (this.#filled.has(mount.source) && volumes.includes(mount.source)) return mount;
      this.#filled.delete(mount.source);
      await this.#engine.remove(filler.name);
      // One from before may be outdated or half copied. One that a sandbox uses was whole, and stays.
      for (const volume of volumes) if (!this.#filled.has(volume)) await this.#engine.removeVolume(volume);
      await this.#engine.create(filler);
      await this.#engine.remove(filler.name);
      this.#filled.add(mount.source);
      return mount;
    });
  }
}

import { SANDBOX_UID } from "../../../../contract/identifiers.js";
import { SANDBOX_LAYOUT } from "../../../../contract/internal/sandbox-paths.js";
import { KeyedMutex } from "../../../../util/keyed-mutex.js";
import { MIB } from "../../../../util/units.js";
import { containerName, roleLabels } from "../../sandbox/container-names.js";
import type { ContainerSpec, Mount } from "../../sandbox/container-spec.js";
import type { DockerEngine } from "../engine/docker-engine.js";

/** A container that never runs. Creating it makes the engine fill the volume from the image. */
function fillerSpec(dataDir: string, image: string, volume: Mount): ContainerSpec {
  return {
    name: containerName(dataDir, "tools"),
    labels: roleLabels(dataDir, "tools"),
    image,
    argv: ["true"],
    env: {},
    workingDir: "/",
    uid: SANDBOX_UID,
    gid: SANDBOX_UID,
    capabilities: [],
    mounts: [{ ...volume, writable: true }],
    tmpfs: [],
    memoryBytes: 64 * MIB,
    pids: 8,
  };
}

/** The volumes that bring init and the built-in agents into an operator's own image. */
export class ToolsVolume {
  readonly #engine: DockerEngine;
  readonly #dataDir: string;
  readonly #mutex = new KeyedMutex();
  readonly #filled = new Set<string>();

  constructor(engine: DockerEngine, dataDir: string) {
    this.#engine = engine;
    this.#dataDir = dataDir;
  }

  /** Fills the volume of a built-in image when this process first uses it, and again if it was pruned. */
  mount(image: string): Promise<Mount> {
    const source = containerName(this.#dataDir, `tools-${image.split(":").at(-1)}`);
    const mount: Mount = { type: "volume", source, target: SANDBOX_LAYOUT.tools };
    const filler = fillerSpec(this.#dataDir, image, mount);
    return this.#mutex.run("fill", async () => {
      const volumes = await this.#engine.listVolumes(filler.labels);
      if (this.#filled.has(source) && volumes.includes(source)) return mount;
      this.#filled.delete(source);
      await this.#engine.remove(filler.name);
      // An older volume may be outdated or half copied. One that a sandbox uses is complete, and the engine keeps it.
      for (const volume of volumes) if (!this.#filled.has(volume)) await this.#engine.removeVolume(volume);
      await this.#engine.create(filler);
      await this.#engine.remove(filler.name);
      this.#filled.add(source);
      return mount;
    });
  }
}

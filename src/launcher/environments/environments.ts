import { createHash } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { z } from "zod";
import { findUser } from "../../contract/config/lookup.js";
import { type environmentApi, type Recipe, setupHandle } from "../../contract/environment-api.js";
import { AgentboxError, messageOf } from "../../contract/errors.js";
import { dependencyFolderSchema } from "../../contract/project-file.js";
import { SANDBOX } from "../../contract/sandbox.js";
import { ensureDir } from "../../shared/files.js";
import { KeyedMutex } from "../../shared/keyed-mutex.js";
import type { Handlers } from "../../shared/rpc-server.js";
import type { ServiceContext } from "../../shared/service.js";
import type { Engine, Mount } from "../docker/engine.js";
import type { ChosenImage } from "../images/choose.js";
import type { Sandboxes } from "../sandboxes/sandboxes.js";
import { roleLabels } from "../specs/identity.js";
import type { SandboxEnvironment, SandboxPlan } from "../specs/sandbox.js";
import { LINK_SCRIPTS, setupPlan } from "../specs/setup.js";
import type { Workspaces } from "../workspaces/index.js";
import { removeFolders } from "../workspaces/remove.js";
import { AS_READER, AS_SANDBOX, type StepRunner } from "../workspaces/steps.js";
import { overlaysFor } from "./overlays.js";
import { chooseEvictions, type Hold, Shelf } from "./shelf.js";

const LAYERS = "/.agentbox/layers";
const weighed = z.object({ bytes: z.number() });
const harvested = weighed.extend({ folders: z.array(dependencyFolderSchema) });

export interface EnvironmentParts {
  engine: Engine;
  sandboxes: Sandboxes;
  workspaces: Workspaces;
  steps: StepRunner;
  imageFor(name?: string): Promise<ChosenImage>;
}

/** Projects' installed dependencies: built once in a set-up sandbox, then lent to each run under a layer of its own. */
export class Environments {
  readonly #context: ServiceContext;
  readonly #parts: EnvironmentParts;
  readonly #shelf: Shelf;
  /** By run, and by the key of an environment that is being written or removed. */
  readonly #turns = new KeyedMutex();

  readonly handlers: Handlers<typeof environmentApi> = {
    hold_environment: ({ user, run, recipe }) => this.#turns.run(run, () => this.#hold(user, run, recipe)),
    start_setup: ({ run }) => this.#parts.sandboxes.start(run, () => this.#planSetup(run)).then(() => ({})),
    store_environment: ({ run }) => this.#turns.run(run, () => this.#store(run)).then(() => ({})),
    release_environment: ({ run }) => this.#turns.run(run, () => this.#release(run)).then(() => ({})),
    list_environment_holders: async () => ({ runs: this.#shelf.holders() }),
  };

  constructor(context: ServiceContext, parts: EnvironmentParts) {
    this.#context = context;
    this.#parts = parts;
    this.#shelf = new Shelf(context.layout);
  }

  environmentOf(ref: { user: string; handle: string; run: string }): SandboxEnvironment | undefined {
    return overlaysFor(this.#shelf, ref.run, () => this.#parts.workspaces.mountPoints(ref));
  }

  /** The disk space of what a run has written over its environment. */
  async growthBytes(run: string): Promise<number> {
    const source = this.#shelf.uppersDir(run);
    if (!existsSync(source)) return 0;
    const call = { subject: run, run, as: AS_READER, mounts: [{ source, target: LAYERS }] };
    return (await this.#parts.steps.run("weigh", { ...call, request: { dir: LAYERS }, result: weighed })).bytes;
  }

  /** Holds the cache to its size, and removes half-made environments and volumes that outlived their container. */
  async sweep(): Promise<void> {
    const { engine } = this.#parts;
    await this.#evict();
    for (const volume of await engine.listVolumes(roleLabels(this.#context.layout.dataDir, "overlay"))) {
      await engine.removeVolume(volume);
    }
  }

  async #hold(name: string, run: string, recipe: Recipe): Promise<{ key: string; folders?: string[] | undefined }> {
    const user = findUser(this.#context.config, name).name;
    const { repository, image, command, folders, inputs } = recipe;
    const { tag } = await this.#parts.imageFor(image);
    const env = Object.entries(this.#context.config.setup.env).sort();
    const parts = [user, repository, tag, command, env, LINK_SCRIPTS, folders, inputs];
    const key = createHash("sha256").update(JSON.stringify(parts)).digest("hex");
    this.#shelf.hold(run, { user, key, recipe });
    const entry = this.#shelf.entry(key);
    if (entry) this.#shelf.touch(key);
    return { key, folders: entry?.folders };
  }

  #held(run: string): Hold {
    const hold = this.#shelf.holdOf(run);
    if (!hold) throw new AgentboxError("wrong_state", `Run ${run} holds no environment.`);
    return hold;
  }

  #setupMounts(run: string): Mount[] {
    return this.#parts.workspaces.sandboxMounts({ user: this.#held(run).user, handle: setupHandle(run), run });
  }

  async #planSetup(run: string): Promise<SandboxPlan> {
    const { config } = this.#context;
    const { image, command } = this.#held(run).recipe;
    const { tag, env, mounts } = await this.#parts.imageFor(image);
    const input = { run, command, image: tag, imageEnv: env, mounts: [...this.#setupMounts(run), ...mounts] };
    return setupPlan(config, { ...input, extraCas: config.setup.ca_bundle && readCas(config.setup.ca_bundle) });
  }

  async #store(run: string): Promise<void> {
    const { sandboxes, steps } = this.#parts;
    const { key, recipe } = this.#held(run);
    // First, so that nothing can swap a folder for a link once it has been looked at.
    await sandboxes.remove(run);
    await this.#turns.run(key, async () => {
      if (this.#shelf.entry(key)) return;
      await this.#removeLayers(key);
      const workspace = this.#setupMounts(run).filter(({ target }) => target === SANDBOX.workspace);
      const layers = { source: ensureDir(this.#shelf.layersDir(key), 0o777), target: LAYERS, writable: true };
      const entry = await steps.run("harvest", {
        subject: key,
        as: AS_SANDBOX,
        mounts: [...workspace.map((mount) => ({ ...mount, writable: false })), layers],
        request: { workspace: SANDBOX.workspace, named: recipe.folders, into: LAYERS },
        result: harvested,
      });
      this.#shelf.record(key, entry);
    });
  }

  async #release(run: string): Promise<void> {
    const { sandboxes, steps, workspaces } = this.#parts;
    const hold = this.#shelf.holdOf(run);
    if (!hold && !existsSync(this.#shelf.uppersDir(run))) return;
    await sandboxes.remove(run);
    await removeFolders(steps, `${run}-uppers`, [this.#shelf.uppersDir(run)]);
    if (hold) await workspaces.forget({ user: hold.user, handle: setupHandle(run) });
    this.#shelf.letGo(run);
    void this.#evict().catch((err: unknown) => this.#context.log.warn({ err }, "eviction left for the next sweep"));
  }

  async #evict(): Promise<void> {
    const shelf = this.#shelf;
    // With no await between the look at the holds and this, a later hold finds the environment missing, not half gone.
    for (const key of chooseEvictions(shelf.stock(), shelf.heldKeys(), this.#context.config.setup.cache_size)) {
      shelf.forget(key);
    }
    for (const key of shelf.keys().filter((each) => !shelf.entry(each))) {
      await this.#turns.run(key, () => (shelf.entry(key) ? undefined : this.#removeLayers(key)));
    }
  }

  async #removeLayers(key: string): Promise<void> {
    const dir = this.#shelf.layersDir(key);
    // A copy that an earlier launcher began may still be writing here.
    if (existsSync(dir)) await this.#parts.steps.outlast("harvest", key);
    await removeFolders(this.#parts.steps, key, [dir]);
  }
}

function readCas(path: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch (error) {
    throw new AgentboxError("setup_failed", `setup.ca_bundle cannot be read: ${messageOf(error)}.`);
  }
}

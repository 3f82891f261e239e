import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { findUser } from "../../config/lookup.js";
import { loginPlaceholdersFor, setupEnvFor } from "../../config/setup.js";
import { AgentboxError } from "../../contract/errors.js";
import {
  type EnvironmentAvailability,
  type environmentApi,
  type SetupReport,
  setupHandle,
} from "../../contract/internal/environment-api.js";
import { SANDBOX } from "../../contract/internal/sandbox-paths.js";
import type { RequestOf } from "../../contract/public/operation.js";
import type { Handlers } from "../../rpc/server.js";
import type { ServiceContext } from "../../service/service.js";
import { digestOf } from "../../util/digest.js";
import { messageOf } from "../../util/errors.js";
import { ensureDir } from "../../util/files.js";
import { KeyedMutex } from "../../util/keyed-mutex.js";
import type { Engine, Mount } from "../executors/docker/engine/engine.js";
import { roleLabels } from "../executors/docker/engine/names-and-labels.js";
import { environmentForRun, withToolchains } from "../executors/docker/environment-folders.js";
import { removeFolders } from "../executors/docker/helpers/remove.js";
import { AS_ROOT_READER, AS_SANDBOX_USER, type StepRunner } from "../executors/docker/helpers/step-runner.js";
import type { ChosenImage } from "../executors/docker/images/choose-image.js";
import type { SandboxContainers } from "../executors/docker/sandboxes/sandbox-containers.js";
import type { SandboxEnvironment, SandboxPlan } from "../executors/docker/specs/sandbox-spec.js";
import {
  planSetupSandbox,
  planToolchainSandbox,
  SETUP_SCRIPTS,
  TOOLCHAIN_SCRIPT,
} from "../executors/docker/specs/setup-spec.js";
import type { Workspaces } from "../executors/docker/workspaces/workspaces.js";
import {
  type CachedEntry,
  chooseCachedEnvironment,
  chooseEvictions,
  DependencyCache,
  type Hold,
} from "./dependency-cache.js";

const LAYERS = "/.agentbox/layers";
const weighed = z.object({ bytes: z.number() });
const saved = weighed.extend({ generated: z.boolean(), compiled: z.boolean(), venv: z.string().optional() });

type Missing = NonNullable<Hold["missing"]>;

export interface EnvironmentParts {
  engine: Engine;
  sandboxes: SandboxContainers;
  workspaces: Workspaces;
  steps: StepRunner;
  imageFor(name?: string): Promise<ChosenImage>;
}

/**
 * Toolchains and projects' environments: each built once in a set-up sandbox, then lent to every run that needs it.
 * No repository is mounted while a toolchain is installed, which is why all users and repositories can share it.
 */
export class Environments {
  readonly #context: ServiceContext;
  readonly #parts: EnvironmentParts;
  readonly #cache: DependencyCache;
  /** By run, which is also the id of what a set-up builds. */
  readonly #mutex = new KeyedMutex();

  readonly handlers: Handlers<typeof environmentApi> = {
    hold_environment: (request) => this.#mutex.run(request.run, () => this.#hold(request)),
    start_setup: ({ run }) => this.#parts.sandboxes.start(run, () => this.#planSetup(run)).then(() => ({})),
    store_environment: ({ run, report }) => this.#mutex.run(run, () => this.#store(run, report)).then(() => ({})),
    release_environment: ({ run }) => this.#mutex.run(run, () => this.#release(run)).then(() => ({})),
    list_environment_holders: async () => ({ runs: this.#cache.holders() }),
  };

  constructor(context: ServiceContext, parts: EnvironmentParts) {
    this.#context = context;
    this.#parts = parts;
    this.#cache = new DependencyCache(context.layout);
  }

  environmentOf(ref: { user: string; handle: string; run: string }): SandboxEnvironment | undefined {
    const hold = this.#cache.holdOf(ref.run);
    const checkout = this.#parts.workspaces.sandboxMounts(ref).find(({ target }) => target === SANDBOX.workspace);
    if (!hold?.toolchains || !checkout) return undefined;
    const environment = environmentForRun(this.#cache, ref.run, hold, checkout.source);
    // Yarn refuses to run at all if a variable that the project's settings name is missing.
    return { ...environment, env: { ...loginPlaceholdersFor(this.#context.config, ref.user), ...environment.env } };
  }

  /** The disk space of what a run has written into its home folder. */
  async growthBytes(run: string): Promise<number> {
    const source = this.#cache.uppersDir(run);
    if (!existsSync(source)) return 0;
    const call = { subject: run, run, as: AS_ROOT_READER, mounts: [{ source, target: LAYERS }] };
    return (await this.#parts.steps.run("weigh", { ...call, request: { dir: LAYERS }, result: weighed })).bytes;
  }

  /** Holds the cache to its size, and removes half-made environments and volumes that outlived their container. */
  async sweep(): Promise<void> {
    const { engine, steps } = this.#parts;
    await this.#evict();
    const usesFormat1 = this.#cache.holders().some((run) => this.#cache.holdOf(run)?.key);
    if (!usesFormat1) await removeFolders(steps, "old-environments", [this.#cache.format1Dir]);
    for (const volume of await engine.listVolumes(roleLabels(this.#context.layout.dataDir, "overlay"))) {
      await engine.removeVolume(volume);
    }
  }

  #settingsDigest(user: string): string {
    return digestOf(user, this.#context.config.setup);
  }

  async #hold(request: RequestOf<(typeof environmentApi)["hold_environment"]>): Promise<EnvironmentAvailability> {
    const { config } = this.#context;
    const { run, recipe, commit, retry_before: retryBefore } = request;
    const user = findUser(config, request.user).name;
    const { tag } = await this.#parts.imageFor(recipe.image);
    const entries = this.#cache.entries();
    const hold: Hold = { user, recipe, commit, toolchains: [] };
    const find = (key: string): CachedEntry | undefined => {
      const entry = chooseCachedEnvironment(entries, {
        key,
        commit,
        retryBefore,
        settingsDigest: this.#settingsDigest(user),
      });
      if (entry) this.#cache.touch(entry.id);
      return entry;
    };
    const lacking = (missing: Missing): EnvironmentAvailability => {
      this.#cache.hold(run, { ...hold, missing });
      return { missing: missing.key, tool: missing.toolchain?.tool };
    };

    const toolchains: SetupReport[] = [];
    for (const toolchain of recipe.toolchains) {
      const key = digestOf(toolchain, TOOLCHAIN_SCRIPT, config.setup.env.CONDA_CHANNEL_ALIAS);
      const entry = find(key);
      if (!entry) return lacking({ key, toolchain });
      hold.toolchains.push({ tool: toolchain.tool, id: entry.id });
      toolchains.push(entry.report);
    }
    const env = Object.entries(setupEnvFor(config, user)).sort();
    const versions = toolchains.map(({ version }) => version);
    const key = digestOf(user, tag, env, SETUP_SCRIPTS, recipe, versions);
    const entry = find(key);
    if (!entry && recipe.steps.length > 0) return lacking({ key });
    this.#cache.hold(run, { ...hold, project: entry?.id });
    return { toolchains, project: entry && { id: entry.id, report: entry.report, compiled: entry.compiled } };
  }

  #building(run: string): Hold & { missing: Missing } {
    const hold = this.#cache.holdOf(run);
    if (!hold?.missing) throw new AgentboxError("wrong_state", `Run ${run} has no environment to build.`);
    return { ...hold, missing: hold.missing };
  }

  /** A folder of the environment that a set-up builds, which the sandbox's uid can write. */
  #layer(run: string, name: "prefix" | "home"): string {
    return ensureDir(join(this.#cache.dir(run), name), 0o777);
  }

  async #planSetup(run: string): Promise<SandboxPlan> {
    const { config } = this.#context;
    const hold = this.#building(run);
    const { user, recipe, missing } = hold;
    const { tag, env, mounts } = await this.#parts.imageFor(missing.toolchain ? undefined : recipe.image);
    const extraCas = config.setup.ca_bundle && readCas(config.setup.ca_bundle);
    const input = { run, user, image: tag, imageEnv: env, mounts, extraCas };
    if (missing.toolchain) return planToolchainSandbox(config, input, missing.toolchain, this.#layer(run, "prefix"));
    const workspace = this.#parts.workspaces.sandboxMounts({ user, handle: setupHandle(run), run });
    const tools = withToolchains(this.#cache, hold);
    const home = { source: this.#layer(run, "home"), target: SANDBOX.home, writable: true };
    const environment = { ...tools, mounts: [home, ...tools.mounts] };
    return planSetupSandbox(config, { ...input, mounts: [...workspace, ...mounts], environment }, recipe.steps);
  }

  async #store(run: string, report: SetupReport): Promise<void> {
    const { sandboxes, steps, workspaces } = this.#parts;
    const { user, recipe, commit, missing } = this.#building(run);
    // First, so that nothing changes once it has been looked at.
    await sandboxes.remove(run);
    if (this.#cache.entry(run)) return;
    const sources = missing.toolchain
      ? { prefix: this.#layer(run, "prefix") }
      : { home: this.#layer(run, "home"), run: workspaces.moveToEnvironment({ user, handle: setupHandle(run), run }) };
    const mounts = Object.entries(sources).map(
      ([name, source]): Mount => ({ source, target: `${LAYERS}/${name}`, writable: true }),
    );
    const project = { runDir: `${LAYERS}/run`, home: `${LAYERS}/home`, commit, folders: recipe.folders };
    const { bytes, generated, compiled, venv } = await steps.run("save-environment", {
      subject: run,
      as: AS_SANDBOX_USER,
      mounts,
      request: { dirs: mounts.map(({ target }) => target), project: missing.toolchain ? undefined : project },
      result: saved,
    });
    const built = { settingsDigest: this.#settingsDigest(user), builtAt: Date.now() };
    this.#cache.record(run, {
      key: missing.key,
      commit: generated ? commit : undefined,
      compiled,
      venv,
      report,
      bytes,
      ...built,
    });
  }

  async #release(run: string): Promise<void> {
    const { sandboxes, steps, workspaces } = this.#parts;
    const hold = this.#cache.holdOf(run);
    if (!hold && !existsSync(this.#cache.uppersDir(run))) return;
    await sandboxes.remove(run);
    await removeFolders(steps, `${run}-uppers`, [this.#cache.uppersDir(run)]);
    if (hold) await workspaces.forget({ user: hold.user, handle: setupHandle(run) });
    this.#cache.release(run);
    void this.#evict().catch((err: unknown) => this.#context.log.warn({ err }, "eviction left for the next sweep"));
  }

  async #evict(): Promise<void> {
    const cache = this.#cache;
    const held = cache.heldIds();
    // With no await between the look at the holds and this, a later hold finds the environment missing, not half gone.
    for (const id of chooseEvictions(cache.entries(), held, this.#context.config.setup.cache_size)) cache.forget(id);
    for (const id of cache.ids().filter((each) => !held.has(each) && !cache.entry(each))) {
      await this.#mutex.run(id, async () => {
        // A step that an earlier launcher began may still be working here.
        if (existsSync(cache.dir(id))) await this.#parts.steps.outlast("save-environment", id);
        await removeFolders(this.#parts.steps, id, [cache.dir(id)]);
      });
    }
  }
}

function readCas(path: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch (error) {
    throw new AgentboxError("setup_failed", `setup.ca_bundle cannot be read: ${messageOf(error)}.`);
  }
}

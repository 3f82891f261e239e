import type { Logger } from "pino";
import { readSetupCaBundle } from "../../config/pem-file.js";
import type { Config } from "../../config/schema.js";
import { loginPlaceholdersFor, setupEnvFor } from "../../config/setup-and-registries.js";
import { findUser } from "../../config/user-and-model-lookup.js";
import { AgentboxError } from "../../contract/errors.js";
import {
  type EnvironmentAvailability,
  type SetupReport,
  setupConversationHandle,
} from "../../contract/internal/environment-api.js";
import type { ServiceContext } from "../../service/start-service.js";
import { sha256OfJson } from "../../util/digest.js";
import { errorMessage } from "../../util/errors.js";
import { KeyedMutex } from "../../util/keyed-mutex.js";
import type { EnvironmentLayers, Executor, SetupRunSpec } from "../executor-interfaces.js";
import type { LauncherRequest, RepositoryOperations } from "../repositories/git-operation-interfaces.js";
import { SETUP_SCRIPTS } from "../shipped-files.js";
import {
  type CachedEnvironment,
  chooseCachedEnvironment,
  chooseEvictions,
  DependencyCache,
  type EnvironmentReservation,
  totalBytes,
} from "./dependency-cache.js";
import { addOfflineVariables, toolchainLayersWithEnv } from "./environment-variables.js";

type Missing = NonNullable<EnvironmentReservation["missing"]>;

function readSetupAuthorities(path: string): string {
  try {
    return readSetupCaBundle(path);
  } catch (error) {
    throw new AgentboxError("setup_failed", errorMessage(error), { cause: error });
  }
}

/**
 * Toolchains and projects' dependencies. Each is built once in a set-up sandbox, then used by every run that needs it.
 * A toolchain is installed without any repository, which is why all users and repositories can share it.
 */
export class EnvironmentManager {
  readonly #config: Config;
  readonly #log: Logger;
  readonly #executor: Executor;
  readonly #repositories: Pick<RepositoryOperations, "removeObjects">;
  readonly #cache: DependencyCache;
  /** By run, which is also the id of the environment that a set-up builds. */
  readonly #mutex = new KeyedMutex();

  constructor(context: ServiceContext, executor: Executor, repositories: Pick<RepositoryOperations, "removeObjects">) {
    this.#config = context.config;
    this.#log = context.log;
    this.#executor = executor;
    this.#repositories = repositories;
    this.#cache = new DependencyCache(context.layout);
  }

  /** Reserves the parts of the recipe's environment that are built, and says what is still missing. */
  reserve(request: LauncherRequest<"hold_environment">): Promise<EnvironmentAvailability> {
    return this.#mutex.run(request.run, () => this.#reserve(request));
  }

  reservingRuns(): string[] {
    return this.#cache.reservingRuns();
  }

  /** What an agent or a check gets of the environment that its run has reserved. */
  layersForRun(run: string): EnvironmentLayers | undefined {
    const reservation = this.#cache.findReservation(run);
    if (!reservation?.toolchains) return undefined;
    const { user, project } = reservation;
    const layers = addOfflineVariables(this.#toolchains(reservation), project && this.#cache.find(project)?.venv);
    // Yarn refuses to run at all if a variable that the project's settings name is missing.
    return { ...layers, project, env: { ...loginPlaceholdersFor(this.#config, user), ...layers.env } };
  }

  /** The set-up that builds what the run's reservation lacks. */
  setupSpec(run: string): SetupRunSpec {
    const reservation = this.#requireMissing(run);
    const { user, recipe, missing } = reservation;
    const { ca_bundle } = this.#config.setup;
    const extraCas = ca_bundle && readSetupAuthorities(ca_bundle);
    const setup = { kind: "setup", user, handle: setupConversationHandle(run), extraCas } as const;
    if (missing.toolchain) return { ...setup, install: { toolchain: missing.toolchain } };
    const environment = this.#toolchains(reservation);
    return { ...setup, install: { steps: recipe.steps }, image: recipe.image, environment };
  }

  /** Adds what a set-up left to the cache. */
  save(run: string, report: SetupReport): Promise<void> {
    return this.#mutex.run(run, async () => {
      const { user, recipe, commit, missing } = this.#requireMissing(run);
      // This comes first, so that no file changes while it is being saved.
      await this.#executor.removeSandbox(run);
      if (this.#cache.find(run)) return;
      const project = missing.toolchain ? undefined : { commit, folders: recipe.folders };
      const ref = { user, handle: setupConversationHandle(run), run };
      const { generated, ...saved } = await this.#executor.saveEnvironment(ref, project);
      this.#cache.add(run, {
        ...saved,
        key: missing.key,
        commit: generated ? commit : undefined,
        report,
        settingsDigest: this.#settingsDigest(user),
        builtAt: Date.now(),
      });
    });
  }

  /** Ends the run's reservation, and removes its sandbox, its changes to the environment and a set-up's own files. */
  release(run: string): Promise<void> {
    return this.#mutex.run(run, async () => {
      const reservation = this.#cache.findReservation(run);
      if (!reservation) return;
      const setup = { user: reservation.user, handle: setupConversationHandle(run) };
      await this.#executor.removeSandbox(run);
      await this.#executor.removeEnvironmentChanges(run);
      await this.#executor.removeConversation(setup);
      await this.#repositories.removeObjects(setup);
      this.#cache.release(run);
      this.evict().catch((err: unknown) => this.#log.warn({ err }, "environments will be evicted later"));
    });
  }

  /** Keeps the cache within its size, and removes unfinished environments that no run is building. */
  async evict(): Promise<void> {
    await this.#evict(() => this.#config.setup.cache_size);
  }

  /** Removes environments that no run uses until they add up to `bytes`, and gives their size. */
  shrink(bytes: number, dryRun: boolean): Promise<number> {
    return this.#evict((cachedBytes) => cachedBytes - bytes, dryRun);
  }

  async #evict(sizeToKeep: (cachedBytes: number) => number, dryRun = false): Promise<number> {
    const ids = await this.#executor.listEnvironments();
    // Nothing is awaited until the records are gone, so a later reservation finds an environment whole or not at all.
    const entries = this.#cache.list();
    const reserved = this.#cache.reservedIds(entries);
    const evicted = chooseEvictions(entries, reserved, sizeToKeep(totalBytes(entries)));
    const freed = totalBytes(entries.filter(({ id }) => evicted.includes(id)));
    if (dryRun) return freed;
    for (const id of evicted) this.#cache.forget(id);
    const unfinished = ids.filter((id) => !reserved.has(id) && !entries.some((entry) => entry.id === id));
    for (const id of [...evicted, ...unfinished]) await this.#mutex.run(id, () => this.#executor.removeEnvironment(id));
    return freed;
  }

  isFormat1InUse(): boolean {
    return this.reservingRuns().some((run) => this.#cache.findReservation(run)?.key);
  }

  async #reserve(request: LauncherRequest<"hold_environment">): Promise<EnvironmentAvailability> {
    const config = this.#config;
    const { run, recipe, commit, retry_before: retryBefore } = request;
    const user = findUser(config, request.user).name;
    const imageId = await this.#executor.imageId(recipe.image);
    const entries = this.#cache.list();
    const reservation: EnvironmentReservation = { user, recipe, commit, toolchains: [] };
    const settingsDigest = this.#settingsDigest(user);
    const find = (key: string): CachedEnvironment | undefined => {
      const entry = chooseCachedEnvironment(entries, { key, commit, retryBefore, settingsDigest });
      if (entry) this.#cache.markUsed(entry.id);
      return entry;
    };
    const reportMissing = (missing: Missing): EnvironmentAvailability => {
      this.#cache.reserve(run, { ...reservation, missing });
      return { missing: missing.key, tool: missing.toolchain?.tool };
    };

    const toolchains: SetupReport[] = [];
    for (const toolchain of recipe.toolchains) {
      const key = sha256OfJson(toolchain, SETUP_SCRIPTS["install-toolchain.py"], config.setup.env.CONDA_CHANNEL_ALIAS);
      const entry = find(key);
      if (!entry) return reportMissing({ key, toolchain });
      reservation.toolchains.push({ tool: toolchain.tool, id: entry.id });
      toolchains.push(entry.report);
    }
    const env = Object.entries(setupEnvFor(config, user)).sort();
    const versions = toolchains.map(({ version }) => version);
    const key = sha256OfJson(user, imageId, env, SETUP_SCRIPTS, recipe, versions);
    const entry = find(key);
    if (!entry && recipe.steps.length > 0) return reportMissing({ key });
    this.#cache.reserve(run, { ...reservation, project: entry?.id });
    return { toolchains, project: entry && { id: entry.id, report: entry.report, compiled: entry.compiled } };
  }

  #settingsDigest(user: string): string {
    return sha256OfJson(user, this.#config.setup);
  }

  /** A toolchain that failed to install has no version, and is left out. */
  #toolchains({ toolchains }: EnvironmentReservation): EnvironmentLayers {
    return toolchainLayersWithEnv(toolchains.filter(({ id }) => this.#cache.find(id)?.report.version));
  }

  #requireMissing(run: string): EnvironmentReservation & { missing: Missing } {
    const reservation = this.#cache.findReservation(run);
    if (!reservation?.missing) throw new AgentboxError("wrong_state", `Run ${run} has no environment to build.`);
    return { ...reservation, missing: reservation.missing };
  }
}

import { existsSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import type { DataDirLayout } from "../../../../config/data-dir-layout.js";
import { SANDBOX_LAYOUT, toolchainSandboxPath } from "../../../../contract/internal/sandbox-paths.js";
import { WORKSPACE_FOLDER } from "../../../../helper/step-types.js";
import { ensureDir } from "../../../../util/files.js";
import type { EnvironmentLayers, SavedEnvironmentInfo } from "../../../executor-interfaces.js";
import { listHexNames } from "../../../repositories/object-store.js";
import type { Mount } from "../../sandbox/container-spec.js";
import type { EnvironmentMountsAndVars } from "../../sandbox/sandbox-spec.js";
import { AS_ROOT_READER, AS_SANDBOX_USER, type HelperStepRunner } from "../helpers/step-runner.js";

const LAYERS = "/.agentbox/layers";
const SETUP_RUN_DIR = "/.agentbox/setup-run";

const sizeSchema = z.object({ bytes: z.number() });
const savedSchema = sizeSchema.extend({ generated: z.boolean(), compiled: z.boolean(), venv: z.string().optional() });

/**
 * The files of environments on the host. A toolchain has a `prefix` folder. A project's environment has its set-up's
 * `home` folder and `run` folder, which later runs get as the lower layers of overlays.
 */
export class EnvironmentFolders {
  readonly #root: string;
  readonly #steps: HelperStepRunner;

  constructor(layout: DataDirLayout, steps: HelperStepRunner) {
    this.#root = join(layout.privateDir("launcher"), "environments");
    this.#steps = steps;
  }

  list(): string[] {
    return listHexNames(join(this.#root, "built"));
  }

  /** Makes a folder of the environment that a set-up builds. The sandbox's uid can write to it. */
  makeFolder(id: string, name: "prefix" | "home"): string {
    return ensureDir(join(this.#dir(id), name), 0o777);
  }

  setupRunDir(id: string): string {
    return join(this.#dir(id), "run");
  }

  /** Lets a helper read the set-up's run folder, unless the environment has been evicted. */
  setupRunMount(id: string | undefined): Mount | undefined {
    const source = id && this.setupRunDir(id);
    return source && existsSync(source) ? { source, target: SETUP_RUN_DIR } : undefined;
  }

  forSetup(run: string, layers: EnvironmentLayers | undefined): EnvironmentMountsAndVars {
    const home = { source: this.makeFolder(run, "home"), target: SANDBOX_LAYOUT.home, writable: true };
    return { env: {}, path: [], ...layers, mounts: [home, ...this.#toolchainMounts(layers)] };
  }

  forTask(run: string, layers: EnvironmentLayers, checkout: Mount): EnvironmentMountsAndVars {
    const overlays = layers.project ? this.#overlays(run, layers.project, checkout) : [];
    return { ...layers, mounts: [...overlays, ...this.#toolchainMounts(layers)] };
  }

  /** A project's run folder must be at `setupRunDir` by now. */
  save(id: string, project: { commit: string; folders: string[] } | undefined): Promise<SavedEnvironmentInfo> {
    const sources = project
      ? { home: this.makeFolder(id, "home"), run: this.setupRunDir(id) }
      : { prefix: this.makeFolder(id, "prefix") };
    const folders = Object.entries(sources).map(
      ([name, source]): Mount => ({ source, target: `${LAYERS}/${name}`, writable: true }),
    );
    const request = {
      dirs: folders.map(({ target }) => target),
      project: project && { ...project, runDir: `${LAYERS}/run`, home: `${LAYERS}/home` },
    };
    const options = { subject: id, as: AS_SANDBOX_USER, folders, request, result: savedSchema };
    return this.#steps.run("save-environment", options);
  }

  async remove(id: string): Promise<void> {
    // A step that an earlier launcher began may still be working here.
    if (existsSync(this.#dir(id))) await this.#steps.waitUntilIdle("save-environment", id);
    await this.#steps.removeFolders(id, [this.#dir(id)]);
  }

  /** Environments of format 1 lack most of what their set-up left, so they are never used. */
  removeFormat1(): Promise<void> {
    return this.#steps.removeFolders("old-environments", [join(this.#root, "cache")]);
  }

  /** The bytes that a run has written into its home folder. */
  async measureChanges(run: string): Promise<number> {
    const source = this.#changesDir(run);
    if (!existsSync(source)) return 0;
    const options = { subject: run, run, as: AS_ROOT_READER, folders: [{ source, target: LAYERS }] };
    return (await this.#steps.run("weigh", { ...options, request: { dir: LAYERS }, result: sizeSchema })).bytes;
  }

  removeChanges(run: string): Promise<void> {
    return this.#steps.removeFolders(`${run}-uppers`, [this.#changesDir(run)]);
  }

  #dir(id: string): string {
    return join(this.#root, "built", id);
  }

  #changesDir(run: string): string {
    return join(this.#root, "holds", run);
  }

  #toolchainMounts(layers: EnvironmentLayers | undefined): Mount[] {
    return (layers?.toolchains ?? []).map(({ tool, id }) => ({
      source: join(this.#dir(id), "prefix"),
      target: toolchainSandboxPath(tool),
    }));
  }

  /**
   * The run's checkout is the upper layer over set-up's workspace. So every change ends up in the checkout, which is
   * all that is collected, and a file of set-up's does only if the run rewrote it.
   */
  #overlays(run: string, id: string, { source: upper, writable }: Mount): Mount[] {
    const makeDir = (name: string, mode = 0o700): string => ensureDir(join(this.#changesDir(run), name), mode);
    const workspace = { upper, work: makeDir("workspace-work") };
    // The merged folder has the upper one's mode. `metacopy` is for build caches, which touch each file that they use.
    const home = { upper: makeDir("home", 0o777), work: makeDir("home-work"), metacopy: true };
    const setupWorkspace = join(this.setupRunDir(id), WORKSPACE_FOLDER);
    return [
      { source: setupWorkspace, target: SANDBOX_LAYOUT.workspace, writable, overlay: workspace },
      { source: join(this.#dir(id), "home"), target: SANDBOX_LAYOUT.home, writable: true, overlay: home },
    ];
  }
}

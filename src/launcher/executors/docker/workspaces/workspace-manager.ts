import { chmodSync, existsSync, mkdirSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { z } from "zod";
import { type DataDirLayout, MAX_PATCH_BYTES, type RunFileName } from "../../../../config/data-dir-layout.js";
import type { Config } from "../../../../config/schema.js";
import { findUser } from "../../../../config/user-and-model-lookup.js";
import {
  type CollectedChanges,
  type ConversationRef,
  gitAndWorkspaceApi,
  type RunRef,
} from "../../../../contract/internal/launcher-api.js";
import { SANDBOX_LAYOUT } from "../../../../contract/internal/sandbox-paths.js";
import { WORKSPACE_FOLDER } from "../../../../helper/step-types.js";
import { ensureDir } from "../../../../util/files.js";
import { KeyedMutex } from "../../../../util/keyed-mutex.js";
import type { CheckoutOptions, CollectOptions } from "../../../executor-interfaces.js";
import { listHexNames } from "../../../repositories/object-store.js";
import type { RepositoryCache } from "../../../repositories/pack-and-workspace-cache.js";
import type { Mount } from "../../sandbox/container-spec.js";
import { AS_ROOT, AS_ROOT_READER, AS_SANDBOX_USER, type HelperStepRunner } from "../helpers/step-runner.js";
import { CheckoutManager } from "./checkout-manager.js";
import type { EnvironmentFolders } from "./environment-folders.js";
import { conversationFolders, HELPER_RUN_DIR, WorkspaceFolder } from "./workspace-folder.js";

const SESSIONS_DIR = "/.agentbox/sessions";
const KEPT_DIR = "/.agentbox/kept";
const PATCH_FILE = "/.agentbox/patch";
const BINARY_PATCH_FILE = "/.agentbox/binary-patch";
const BRANCH_PATCH_FILES = { patchFile: "/.agentbox/branch-patch", binaryPatchFile: "/.agentbox/branch-binary-patch" };

/** The runs' workspaces, as folders on the host that only helper containers look into. */
export class WorkspaceManager {
  readonly #config: Config;
  readonly #layout: DataDirLayout;
  readonly #steps: HelperStepRunner;
  readonly #environments: EnvironmentFolders;
  readonly #checkouts: CheckoutManager;
  readonly #mutex = new KeyedMutex();

  constructor(
    { config, layout }: { config: Config; layout: DataDirLayout },
    steps: HelperStepRunner,
    cache: RepositoryCache,
    environments: EnvironmentFolders,
  ) {
    this.#config = config;
    this.#layout = layout;
    this.#steps = steps;
    this.#environments = environments;
    this.#checkouts = new CheckoutManager(steps, cache, environments);
  }

  prepare(ref: RunRef, checkout: CheckoutOptions): Promise<void> {
    return this.#withFolder(ref, (folder) => this.#checkouts.prepare(folder, checkout));
  }

  /** The writable workspace, then the read-only object store that its `.git` points to. */
  sandboxMounts(ref: RunRef): [Mount, ...Mount[]] {
    const folder = new WorkspaceFolder(this.#layout, ref);
    folder.assertPrepared();
    const { objects } = folder;
    const prepared = folder.preparedCommit() as string;
    const needsResults = !folder.preparation().hasOwnResults && objects.findCopiedBeneath(prepared).length > 0;
    const workspace = { source: folder.workspace, target: SANDBOX_LAYOUT.workspace, writable: true };
    return [workspace, ...(needsResults ? objects.shareAll() : objects.shareWithoutResults())];
  }

  /** A folder that the sandbox's uid can write to, and that lasts as long as the conversation. */
  sessionDir(ref: ConversationRef, firstRun: string): string {
    return ensureDir(join(conversationFolders(this.#layout, ref).sessions, firstRun), 0o777);
  }

  collect(ref: RunRef, { branch_base, user_tip, ...options }: CollectOptions): Promise<CollectedChanges> {
    return this.#withFolder(ref, async (folder) => {
      const { run, objects } = folder;
      folder.assertPrepared();
      const setup = this.#environments.setupRunMount(folder.preparation().environment);
      const branch = branch_base ? { base: branch_base, userTip: user_tip, ...BRANCH_PATCH_FILES } : undefined;
      const patchMount = (name: RunFileName, target: string): Mount => ({
        source: this.#makePatchFile(run, name),
        target,
        writable: true,
      });
      const collected = await this.#steps.run("collect", {
        subject: run,
        run,
        as: AS_SANDBOX_USER,
        folders: [
          { source: folder.dir, target: HELPER_RUN_DIR, writable: true },
          ...objects.shareAll("collected"),
          patchMount("diff", PATCH_FILE),
          patchMount("binary-diff", BINARY_PATCH_FILE),
          ...(branch
            ? [patchMount("branch-diff", branch.patchFile), patchMount("branch-binary-diff", branch.binaryPatchFile)]
            : []),
          ...(setup ? [setup] : []),
        ],
        request: {
          ...options,
          branch,
          store: objects.describe(),
          runDir: HELPER_RUN_DIR,
          setupDir: setup?.target,
          maxFileBytes: this.#config.limits.collected_file,
          patchFile: PATCH_FILE,
          binaryPatchFile: BINARY_PATCH_FILE,
          maxPatchBytes: MAX_PATCH_BYTES,
        },
        result: gitAndWorkspaceApi.collect.response,
      });
      objects.recordCollected(options.parent, collected);
      return collected;
    });
  }

  /** Takes no lock, because it only reads and a collection must not wait for it. */
  async measure(ref: RunRef): Promise<number> {
    const folder = new WorkspaceFolder(this.#layout, ref);
    folder.assertPrepared();
    const { bytes } = await this.#steps.run("measure", {
      subject: ref.run,
      run: ref.run,
      as: AS_ROOT_READER,
      folders: [
        { source: folder.dir, target: HELPER_RUN_DIR },
        { source: ensureDir(conversationFolders(this.#layout, ref).sessions, 0o700), target: SESSIONS_DIR },
      ],
      request: { runDir: HELPER_RUN_DIR, others: [SESSIONS_DIR] },
      result: gitAndWorkspaceApi.measure_growth.response,
    });
    return bytes;
  }

  remove(ref: RunRef): Promise<void> {
    return this.#withFolder(ref, (folder) => this.#checkouts.release(folder));
  }

  /** Hands the workspace to its user, and gives its new path. */
  keep(ref: RunRef): Promise<string | undefined> {
    return this.#withFolder(ref, async (folder) => {
      if (!existsSync(folder.workspace)) return this.#checkouts.release(folder).then(() => folder.keptWorkspace());
      const { uid, gid } = findUser(this.#config, ref.user);
      folder.forgetPrepared();
      await this.#steps.run("hand-back", {
        subject: ref.run,
        run: ref.run,
        as: AS_ROOT,
        folders: [{ source: folder.dir, target: HELPER_RUN_DIR, writable: true }],
        request: { runDir: HELPER_RUN_DIR, uid, gid },
        result: z.object({}),
      });
      folder.moveToKept();
      return folder.keptWorkspace();
    });
  }

  locate(ref: RunRef): string | undefined {
    const folder = new WorkspaceFolder(this.#layout, ref);
    return existsSync(folder.workspace) ? folder.workspace : folder.keptWorkspace();
  }

  async inspectKept(ref: RunRef, since: number): Promise<{ present: boolean; edited: boolean }> {
    const folder = new WorkspaceFolder(this.#layout, ref);
    const workspace = folder.keptWorkspace();
    if (!workspace) return { present: folder.preparedCommit() !== undefined, edited: false };
    const { edited } = await this.#steps.run("edited", {
      subject: ref.run,
      as: AS_ROOT_READER,
      // The parent is mounted, because the user could replace the workspace itself with a link.
      folders: [{ source: dirname(workspace), target: KEPT_DIR }],
      request: { dir: `${KEPT_DIR}/${WORKSPACE_FOLDER}`, since },
      result: z.object({ edited: z.boolean() }),
    });
    return { present: true, edited };
  }

  /** Moves a set-up's workspace folder into the environment that it built, unless it is there already. */
  moveIntoEnvironment(ref: RunRef): void {
    const folder = new WorkspaceFolder(this.#layout, ref);
    const target = this.#environments.setupRunDir(ref.run);
    folder.forgetPrepared();
    if (!existsSync(target)) renameSync(folder.dir, target);
  }

  async removeAll(ref: ConversationRef): Promise<void> {
    const folders = conversationFolders(this.#layout, ref);
    // Each run's lock is taken, so that a release that is under way does not lose its folder or bring a kept one back.
    const release = (run: string): Promise<void> =>
      this.#withFolder({ ...ref, run }, async (folder) =>
        folder.preparation().reusable ? this.#checkouts.release(folder) : folder.forgetPrepared(),
      );
    await Promise.all(listHexNames(folders.runs).map(release));
    await this.#steps.removeFolders(`${ref.user}-${ref.handle}`, Object.values(folders));
  }

  #withFolder<T>(ref: RunRef, task: (folder: WorkspaceFolder) => Promise<T>): Promise<T> {
    return this.#mutex.run(ref.run, () => task(new WorkspaceFolder(this.#layout, ref)));
  }

  /** The file belongs to the service, so the helper can write to it but not replace it. */
  #makePatchFile(run: string, name: RunFileName): string {
    const file = this.#layout.runFile(run, name);
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    writeFileSync(file, "", { flag: "a" });
    chmodSync(file, 0o622);
    return file;
  }
}

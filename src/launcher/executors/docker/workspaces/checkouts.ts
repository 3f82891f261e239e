import { closeSync, constants, existsSync, openSync, readdirSync, rmdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { z } from "zod";
import { AgentboxError } from "../../../../contract/errors.js";
import type { workspaceApi } from "../../../../contract/internal/launcher-api.js";
import type { RequestOf } from "../../../../contract/public/operation.js";
import type { PackedRefs } from "../../../../helper/git/packed-refs.js";
import type { StepRequest } from "../../../../helper/step-types.js";
import { perTaskGitFiles } from "../../../../helper/workspace/agent-git-dir.js";
import { ensureDir } from "../../../../util/files.js";
import { type ConversationFolder, hasAllFiles, RUN_DIR } from "../../../repositories/object-store.js";
import {
  type IdleWorkspace,
  type RepositoryCache,
  repositoryCacheKey,
} from "../../../repositories/repository-cache.js";
import type { Mount } from "../engine/engine.js";
import { removeFolders } from "../helpers/remove.js";
import { AS_SANDBOX_USER, type StepPlace, type StepRunner } from "../helpers/step-runner.js";

/** A smaller workspace is checked out about as fast as a container starts, and is not worth another for its reset. */
const MIN_FILES_TO_REUSE = 100;

const checkedOutSchema = z.object({ files: z.number(), bytes: z.number() });

type Api = typeof workspaceApi;
type Prepare = RequestOf<Api["prepare_workspace"]>;

function placeToCheckOut(folder: ConversationFolder, run: string, setup?: Mount): StepPlace {
  const mounts = [{ source: folder.makeRunDir(run), target: RUN_DIR, writable: true }, ...folder.storeMounts()];
  return { subject: run, run, as: AS_SANDBOX_USER, mounts: setup ? [...mounts, setup] : mounts };
}

/** Writes into a workspace that only our own helper has had since its reset. The files are there, and open to us. */
function assign(folder: ConversationFolder, { run, commit, branch }: Prepare, refs: PackedRefs): void {
  const gitDir = join(folder.workspace(run), ".git");
  for (const [name, text] of Object.entries(perTaskGitFiles(commit, branch, folder.store().shallow, refs))) {
    const fd = openSync(join(gitDir, name), constants.O_WRONLY | constants.O_TRUNC | constants.O_NOFOLLOW);
    try {
      writeFileSync(fd, text, "latin1");
    } finally {
      closeSync(fd);
    }
  }
}

/** Gives runs their workspaces, fresh or reused. Calls for one run must come one at a time. */
export class Checkouts {
  readonly #steps: StepRunner;
  readonly #cache: RepositoryCache;

  constructor(steps: StepRunner, cache: RepositoryCache) {
    this.#steps = steps;
    this.#cache = cache;
  }

  /** Starts a fresh checkout's container ahead, unless the run has a workspace or can take one from the cache. */
  async expect(folder: ConversationFolder, request: RequestOf<Api["expect_checkout"]>): Promise<void> {
    const { user, run, repository, head } = request;
    const canReuse = head && this.#cache.hasWorkspace(repositoryCacheKey(user, repository.common_dir, head.branch));
    if (!canReuse && !folder.preparedAt(run)) await this.#steps.standBy("checkout", placeToCheckOut(folder, run));
  }

  async prepare(folder: ConversationFolder, request: Prepare): Promise<void> {
    const { handle, run, commit, branch, environment } = request;
    const preparedAt = folder.preparedAt(run);
    // An agent may have worked in it since, so a repeat must not check out again.
    if (preparedAt === commit) return;
    if (preparedAt) throw new AgentboxError("wrong_state", `Run ${run} already has a workspace, at another commit.`);
    const known = folder.findCommit(commit);
    if (!known) throw new AgentboxError("wrong_state", `${handle} has no commit ${commit}.`);

    const refs = folder.refsOf(commit);
    const suits = (idle: IdleWorkspace): boolean =>
      idle.commit === commit &&
      idle.complete &&
      hasAllFiles(known) &&
      idle.abbrev === refs.abbrev &&
      idle.shallow === folder.store().shallow.length > 0 &&
      idle.environment === environment;
    const idle = await this.#take(folder, run, suits);
    if (idle && suits(idle)) {
      assign(folder, request, refs);
      return folder.recordPrepared(run, commit, { environment, reusable: true });
    }
    const options = { commit, branch, refs, environment };
    const reused = idle && (await this.#checkOut(folder, run, { ...options, reuse: true }).catch(() => undefined));
    const { files } = reused ?? (await this.#checkOut(folder, run, options));
    folder.recordPrepared(run, commit, { environment, reusable: files >= MIN_FILES_TO_REUSE });
  }

  /**
   * Resets a finished run's workspace to the user's commit and leaves it in the cache, or else removes it. It enters the
   * cache only once the reset has answered, so one that was cut short is removed by the repeat.
   */
  async release(folder: ConversationFolder, run: string): Promise<void> {
    const preparedAt = folder.preparedAt(run);
    const wasWhole = preparedAt !== undefined;
    const { environment: used, reusable } = folder.preparation(run);
    const { key, commit, complete = false } = folder.home() ?? {};
    // First, or a half-removed workspace could be collected as a mass deletion.
    folder.forgetPrepared(run);
    // A checkout may stand by, or one that an earlier launcher began may still be writing here.
    if (!wasWhole) await this.#steps.outlast("checkout", run);
    if (wasWhole && reusable && key && commit && this.#cache.wantsWorkspace(key)) {
      const environment = folder.setupMount(used) && used;
      // The next task brings its own refs. Of these, only what goes into the config is kept.
      const refs = { ...folder.refsOf(preparedAt), packed: "" };
      try {
        const reset = await this.#checkOut(folder, run, { commit, refs, environment, reuse: true, inBackground: true });
        const idle = {
          commit,
          complete,
          abbrev: refs.abbrev,
          shallow: folder.store().shallow.length > 0,
          environment,
        };
        this.#cache.putWorkspace(key, idle, folder.runDir(run), reset.bytes);
      } catch {
        // The step's failure is in the log, and costs only the next task's head start.
        await this.#steps.outlast("checkout", run);
      }
    }
    await removeFolders(this.#steps, run, [folder.runDir(run)]);
  }

  async #take(
    folder: ConversationFolder,
    run: string,
    suits: (idle: IdleWorkspace) => boolean,
  ): Promise<IdleWorkspace | undefined> {
    const [key, runDir] = [folder.home()?.key, folder.runDir(run)];
    if (!key || !this.#cache.hasWorkspace(key)) return undefined;
    if (existsSync(runDir)) {
      await this.#steps.outlast("checkout", run);
      // An empty folder was made for a container that stood by. Anything else is what an earlier attempt left.
      if (readdirSync(runDir).length > 0) return undefined;
      rmdirSync(runDir);
    }
    ensureDir(dirname(runDir), 0o700);
    return this.#cache.takeWorkspace(key, runDir, suits);
  }

  #checkOut(
    folder: ConversationFolder,
    run: string,
    {
      environment,
      ...options
    }: Omit<StepRequest<"checkout">, "store" | "runDir" | "setupDir"> & Pick<Prepare, "environment">,
  ): Promise<z.output<typeof checkedOutSchema>> {
    const setup = folder.setupMount(environment);
    const setupDir = environment === run ? RUN_DIR : setup?.target;
    return this.#steps.run("checkout", {
      ...placeToCheckOut(folder, run, setup),
      request: { ...options, setupDir, store: folder.store(), runDir: RUN_DIR },
      result: checkedOutSchema,
    });
  }
}

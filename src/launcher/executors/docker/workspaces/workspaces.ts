import { existsSync, renameSync } from "node:fs";
import { join } from "node:path";
import { findUser, type User } from "../../../../config/lookup.js";
import type { workspaceApi } from "../../../../contract/internal/launcher-api.js";
import type { RequestOf, ResponseOf } from "../../../../contract/public/operation.js";
import type { Handlers } from "../../../../rpc/server.js";
import type { ServiceContext } from "../../../../service/service.js";
import { KeyedMutex } from "../../../../util/keyed-mutex.js";
import { findOverlappingRoot } from "../../../repositories/allowed-roots.js";
import { Repositories } from "../../../repositories/host-repositories.js";
import { ConversationFolder, type ConversationRef } from "../../../repositories/object-store.js";
import { RefDigests } from "../../../repositories/ref-digests.js";
import { RepositoryCache } from "../../../repositories/repository-cache.js";
import { Snapshots } from "../../../repositories/snapshots.js";
import type { Mount } from "../engine/engine.js";
import type { HelperContainers } from "../helpers/helper-containers.js";
import { removeFolders } from "../helpers/remove.js";
import { StepRunner } from "../helpers/step-runner.js";
import { Checkouts } from "./checkouts.js";
import { inspectKept } from "./kept.js";
import { RunWorkspaces } from "./runs.js";

type Api = typeof workspaceApi;
type Answer<Name extends keyof Api> = Promise<ResponseOf<Api[Name]>>;

/** Answers at once. Whatever goes wrong in getting ready for a step, the step itself meets and reports. */
function hint(work: Promise<void>): Record<string, never> {
  work.catch(() => {});
  return {};
}

/** The launcher's git and workspace calls. */
export class Workspaces {
  readonly #context: ServiceContext;
  readonly #steps: StepRunner;
  readonly #repositories: Repositories;
  readonly #runs: RunWorkspaces;
  readonly #cache: RepositoryCache;
  readonly #snapshots: Snapshots;
  readonly #checkouts: Checkouts;
  readonly #mutex = new KeyedMutex();

  readonly handlers: Handlers<Api> = {
    resolve_repo: async (request): Answer<"resolve_repo"> => this.#repositories.resolve(this.#user(request), request),
    find_local_only: async ({ paths }): Answer<"find_local_only"> => ({
      root: await findOverlappingRoot(this.#context.config.local_only, paths),
    }),
    snapshot: (request): Answer<"snapshot"> =>
      this.#inConversationTurn(request, () =>
        this.#snapshots.snapshot(this.#user(request), this.#folder(request), request),
      ).finally(() => this.#evict()),
    capture_uncommitted: (request): Answer<"capture_uncommitted"> =>
      this.#inConversationTurn(request, () =>
        this.#snapshots.capture(
          this.#user(request),
          this.#folder(request),
          request,
          this.#context.config.limits.collected_file,
        ),
      ),
    expect_checkout: async (request): Answer<"expect_checkout"> =>
      hint(this.#mutex.run(request.run, () => this.#checkouts.expect(this.#folder(request), request))),
    prepare_workspace: async (request): Answer<"prepare_workspace"> => {
      await this.#mutex.run(request.run, () => this.#checkouts.prepare(this.#folder(request), request));
      return {};
    },
    expect_collection: async (request): Answer<"expect_collection"> => hint(this.#standBy(request)),
    collect: (request): Answer<"collect"> =>
      this.#mutex.run(request.run, () => this.#runs.collect(this.#folder(request), request)),
    // Not in turn, since it only reads and a collection must not wait for it.
    measure_growth: async (request): Answer<"measure_growth"> => this.#runs.measure(this.#folder(request), request.run),
    deliver: async (request): Answer<"deliver"> =>
      this.#repositories.deliver(this.#user(request), this.#folder(request), request),
    find_conflicts: async (request): Answer<"find_conflicts"> =>
      this.#repositories.findConflicts(this.#user(request), request),
    release_workspace: (request): Answer<"release_workspace"> =>
      this.#mutex.run(request.run, () => this.#release(request)),
    delete_branch: async (request): Answer<"delete_branch"> =>
      this.#repositories.deleteBranch(this.#user(request), request),
    find_merged: async (request): Answer<"find_merged"> => this.#repositories.findMerged(this.#user(request), request),
    inspect_kept: (request): Answer<"inspect_kept"> => inspectKept(this.#steps, this.#folder(request), request),
    forget_conversation: (request): Answer<"forget_conversation"> =>
      this.#inConversationTurn(request, () => this.#forget(request)),
  };

  constructor(context: ServiceContext, helpers: HelperContainers) {
    this.#context = context;
    this.#steps = new StepRunner(helpers, context.log);
    const digests = new RefDigests();
    this.#repositories = new Repositories(this.#steps, digests);
    this.#cache = new RepositoryCache(
      join(context.layout.privateDir("launcher"), "repositories"),
      context.config.limits.repository_cache,
    );
    this.#snapshots = new Snapshots(this.#steps, this.#cache, digests);
    this.#checkouts = new Checkouts(this.#steps, this.#cache);
    this.#runs = new RunWorkspaces(context, this.#steps);
  }

  /** The run's writable workspace, and the read-only stores that its `.git` borrows from. */
  sandboxMounts(ref: ConversationRef & { run: string }): Mount[] {
    return this.#runs.sandboxMounts(this.#folder(ref), ref.run);
  }

  /** Moves a set-up's run folder into its environment, unless it is there, and says where that is. */
  moveToEnvironment(ref: ConversationRef & { run: string }): string {
    const folder = this.#folder(ref);
    const target = folder.setupDir(ref.run);
    folder.forgetPrepared(ref.run);
    if (!existsSync(target)) renameSync(folder.runDir(ref.run), target);
    return target;
  }

  /** As `forget_conversation`. */
  async forget(ref: ConversationRef): Promise<void> {
    await this.#mutex.run(`${ref.user}/${ref.handle}`, () => this.#forget(ref));
  }

  /** A folder that the sandbox's uid can write, and that lasts as long as the conversation. */
  sessionDir(ref: ConversationRef, firstRun: string): string {
    return this.#folder(ref).sessionDir(firstRun);
  }

  /** One after the other, since the caller waits for the first. */
  async #standBy(request: RequestOf<Api["expect_collection"]>): Promise<void> {
    const folder = this.#folder(request);
    await this.#runs.expectCollection(folder, request.run, request.due_in_ms);
    if (request.deliver_to)
      await this.#repositories.expectDelivery(this.#user(request), folder, request, request.deliver_to);
  }

  async #release(request: RequestOf<Api["release_workspace"]>): Answer<"release_workspace"> {
    this.#repositories.expectNoDelivery(request);
    const folder = this.#folder(request);
    const { run, keep } = request;
    if (keep && existsSync(folder.workspace(run)))
      return { path: await this.#runs.keep(this.#user(request), folder, run) };
    await this.#checkouts.release(folder, run);
    this.#evict();
    return keep ? { path: folder.keptWorkspace(run) } : {};
  }

  async #forget(ref: ConversationRef): Answer<"forget_conversation"> {
    const folder = this.#folder(ref);
    // In turn, since a release that is still under way must not find its folder gone, or put a kept one back.
    const letGo = (run: string): unknown =>
      folder.preparation(run).reusable ? this.#release({ ...ref, run, keep: false }) : folder.forgetPrepared(run);
    await Promise.all(folder.runs().map((run) => this.#mutex.run(run, () => letGo(run))));
    folder.forgetCommits();
    await removeFolders(this.#steps, `${ref.user}-${ref.handle}`, [folder.dir, folder.keptDir]);
    return {};
  }

  #inConversationTurn<T>({ user, handle }: ConversationRef, task: () => Promise<T>): Promise<T> {
    return this.#mutex.run(`${user}/${handle}`, task);
  }

  /** No caller waits for this, and what one attempt leaves, the next removes. */
  #evict(): void {
    this.#mutex
      .run("evict", () => removeFolders(this.#steps, "cache", this.#cache.evict()))
      .catch((err: unknown) => this.#context.log.warn({ err }, "the repository cache was not trimmed"));
  }

  #user({ user }: { user: string }): User {
    return findUser(this.#context.config, user);
  }

  /** The user need not be in the config: the files of one who has left it must still be collected and removed. */
  #folder(ref: ConversationRef): ConversationFolder {
    return new ConversationFolder(this.#context.layout, ref);
  }
}

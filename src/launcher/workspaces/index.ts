import { findUser, type User } from "../../contract/config/lookup.js";
import type { workspaceApi } from "../../contract/launcher-api.js";
import type { RequestOf, ResponseOf } from "../../contract/rpc.js";
import { KeyedMutex } from "../../shared/keyed-mutex.js";
import type { Handlers } from "../../shared/rpc-server.js";
import type { ServiceContext } from "../../shared/service.js";
import type { Mount } from "../docker/engine.js";
import type { Helpers } from "../helpers.js";
import { ConversationFolder, type ConversationRef } from "./conversation.js";
import { removeFolders } from "./remove.js";
import { Repositories } from "./repositories.js";
import { RunWorkspaces } from "./runs.js";
import { StepRunner } from "./steps.js";

type Api = typeof workspaceApi;
type Answer<Name extends keyof Api> = Promise<ResponseOf<Api[Name]>>;

/** The launcher's git and workspace calls. Each starts one helper container at most. */
export class Workspaces {
  readonly #context: ServiceContext;
  readonly #steps: StepRunner;
  readonly #repositories: Repositories;
  readonly #runs: RunWorkspaces;
  readonly #turns = new KeyedMutex();

  readonly handlers: Handlers<Api> = {
    resolve_repo: async (request): Answer<"resolve_repo"> => this.#repositories.resolve(this.#user(request), request),
    snapshot: async (request): Answer<"snapshot"> =>
      this.#repositories.snapshot(this.#user(request), this.#folder(request), request),
    prepare_workspace: async (request): Answer<"prepare_workspace"> => {
      await this.#turns.run(request.run, () => this.#runs.prepare(this.#folder(request), request));
      return {};
    },
    collect: (request): Answer<"collect"> =>
      this.#turns.run(request.run, () => this.#runs.collect(this.#folder(request), request)),
    // Not in turn, since it only reads and a collection must not wait for it.
    measure_growth: async (request): Answer<"measure_growth"> => this.#runs.measure(this.#folder(request), request.run),
    deliver: async (request): Answer<"deliver"> =>
      this.#repositories.deliver(this.#user(request), this.#folder(request), request),
    release_workspace: (request): Answer<"release_workspace"> =>
      this.#turns.run(request.run, () => this.#release(request)),
    delete_branch: async (request): Answer<"delete_branch"> =>
      this.#repositories.deleteBranch(this.#user(request), request),
    forget_conversation: (request): Answer<"forget_conversation"> =>
      this.#turns.run(`${request.user}/${request.handle}`, () => this.#forget(request)),
  };

  constructor(context: ServiceContext, helpers: Helpers) {
    this.#context = context;
    this.#steps = new StepRunner(helpers, context.log);
    this.#repositories = new Repositories(this.#steps);
    this.#runs = new RunWorkspaces(context, this.#steps);
  }

  /** The run's writable workspace, and the read-only stores that its `.git` borrows from. */
  sandboxMounts(ref: ConversationRef & { run: string }): Mount[] {
    return this.#runs.sandboxMounts(this.#folder(ref), ref.run);
  }

  /** Those of `prepare_workspace`'s `mount_points` that were made. */
  mountPoints(ref: ConversationRef & { run: string }): string[] {
    return this.#folder(ref).mountPoints(ref.run).made;
  }

  /** As `forget_conversation`. */
  async forget(ref: ConversationRef): Promise<void> {
    await this.#turns.run(`${ref.user}/${ref.handle}`, () => this.#forget(ref));
  }

  /** A folder that the sandbox's uid can write, and that lasts as long as the conversation. */
  sessionDir(ref: ConversationRef, firstRun: string): string {
    return this.#folder(ref).sessionDir(firstRun);
  }

  async #release(request: RequestOf<Api["release_workspace"]>): Answer<"release_workspace"> {
    const folder = this.#folder(request);
    if (request.keep) return { path: await this.#runs.keep(this.#user(request), folder, request.run) };
    await this.#runs.remove(folder, request.run);
    return {};
  }

  async #forget(ref: ConversationRef): Answer<"forget_conversation"> {
    const folder = this.#folder(ref);
    // In turn, since a release that is still under way must not find its folder gone, or put a kept one back.
    await Promise.all(folder.runs().map((run) => this.#turns.run(run, () => folder.forgetPrepared(run))));
    folder.forgetCommits();
    await removeFolders(this.#steps, `${ref.user}-${ref.handle}`, [folder.dir, folder.keptDir]);
    return {};
  }

  #user({ user }: { user: string }): User {
    return findUser(this.#context.config, user);
  }

  #folder(ref: ConversationRef): ConversationFolder {
    return new ConversationFolder(this.#context.layout, { user: this.#user(ref).name, handle: ref.handle });
  }
}

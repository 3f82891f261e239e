import { access } from "node:fs/promises";
import { resolve } from "node:path";
import type { DataDirLayout } from "../../config/data-dir-layout.js";
import type { Config } from "../../config/schema.js";
import { findUser, type User } from "../../config/user-and-model-lookup.js";
import { AgentboxError } from "../../contract/errors.js";
import {
  type ConversationRef,
  gitAndWorkspaceApi,
  type ResolvedRepository,
} from "../../contract/internal/launcher-api.js";
import { type Mirror, mirrorGitDir } from "../../contract/internal/mirror-api.js";
import type { RepositoryStepRequest, RepositoryWriteRequest } from "../../helper/step-types.js";
import type { ServiceContext } from "../../service/start-service.js";
import { errnoCode } from "../../util/errors.js";
import { KeyedMutex } from "../../util/keyed-mutex.js";
import { allRootMounts, rootMountsForPath } from "./allowed-roots.js";
import { copyCommit } from "./copy-commit.js";
import type {
  GitStepRunner,
  LauncherRequest,
  LauncherResponse,
  RepositoryAccess,
  RepositoryOperations,
  StepMount,
} from "./git-operation-interfaces.js";
import { resolvedRepoSchema, smallPackSchema } from "./mirror-answer-cache.js";
import { MirrorStore } from "./mirror-store.js";
import { ConversationObjectStore, objectStoreMountPath } from "./object-store.js";
import type { RepositoryCache } from "./pack-and-workspace-cache.js";
import { RefDigestCache } from "./ref-digest-cache.js";

const WRITABLE_REPOSITORY = "/.agentbox/repository";

const deliveredSchema = gitAndWorkspaceApi.deliver.response.extend({ pack: smallPackSchema.optional() });

/** Adds the repository's common dir, writable, to the user's read-only roots. The step checks that the two agree. */
async function shareForWriting(
  user: User,
  repository: ResolvedRepository,
): Promise<{ folders: StepMount[]; paths: RepositoryWriteRequest }> {
  const { roots, folders } = await rootMountsForPath(user, repository.common_dir);
  const source = resolve(repository.common_dir);
  // Otherwise the step would fail to start, with a message that does not help.
  if (["ENOENT", "ENOTDIR"].includes((await access(source).catch(errnoCode)) ?? "")) {
    throw new AgentboxError("repository_refused", `The repository at ${JSON.stringify(source)} is gone; put it back.`);
  }
  return {
    folders: [...folders, { source, target: WRITABLE_REPOSITORY, writable: true }],
    paths: { roots, repository, writable: WRITABLE_REPOSITORY },
  };
}

/** A mirror's paths come from its user and id, whatever a request says they are. */
function withOwnPaths(user: string, repository: ResolvedRepository): ResolvedRepository {
  if (!repository.mirror) return repository;
  const dir = mirrorGitDir(user, repository.mirror.id);
  return { ...repository, work_tree: dir, git_dir: dir, common_dir: dir };
}

type WritingStep<T> = (access: Pick<RepositoryAccess, "as" | "folders">, paths: RepositoryWriteRequest) => Promise<T>;

/** The repositories on this host. A git step runs as the user who asked for it, or on a mirror as the mirrors' uid. */
export class HostRepositories implements RepositoryOperations {
  readonly mirrors: MirrorStore;
  readonly #config: Config;
  readonly #layout: DataDirLayout;
  readonly #steps: GitStepRunner;
  readonly #cache: RepositoryCache;
  readonly #digests = new RefDigestCache();
  readonly #mutex = new KeyedMutex();

  constructor({ config, layout }: Omit<ServiceContext, "log">, steps: GitStepRunner, cache: RepositoryCache) {
    this.mirrors = new MirrorStore({ config, layout }, steps);
    this.#config = config;
    this.#layout = layout;
    this.#steps = steps;
    this.#cache = cache;
  }

  async resolve({ user, ...wanted }: LauncherRequest<"resolve_repo">): LauncherResponse<"resolve_repo"> {
    const path = wanted.mirror ? mirrorGitDir(user, wanted.mirror.id) : wanted.path;
    if (path === undefined) throw new AgentboxError("invalid_request", "Give a path or a mirror.");
    const { as, roots, folders } = await this.#share(user, { common_dir: path, mirror: wanted.mirror });
    const recordDigest = this.#digests.begin(user);
    const request = { ...wanted, roots, path };
    const options = { as, folders, request, result: resolvedRepoSchema };
    const { refs_digest, ...resolved } =
      this.mirrors.answers.takeHead({ user, ...wanted }) ?? (await this.#steps.run("resolve", options));
    recordDigest(resolved.repository.common_dir, refs_digest);
    return resolved;
  }

  async findMoved({ user, was, folder_id }: LauncherRequest<"find_moved_repo">): LauncherResponse<"find_moved_repo"> {
    const as = findUser(this.#config, user);
    const { roots, folders } = await allRootMounts(as);
    const options = { as, folders, request: { roots, was, folderId: folder_id } };
    return this.#steps.run("find-moved", { ...options, result: gitAndWorkspaceApi.find_moved_repo.response });
  }

  snapshot(request: LauncherRequest<"snapshot">): LauncherResponse<"snapshot"> {
    return this.#withObjectStore(request, (objects) => {
      const { user } = request;
      const repository = withOwnPaths(user, request.repository);
      findUser(this.#config, user);
      const digest = this.#digests.latest(user, repository.common_dir);
      const disk = { config: this.#config, layout: this.#layout };
      const parts = { steps: this.#steps, cache: this.#cache, digest, disk };
      return copyCommit(parts, () => this.#share(user, repository), objects, { ...request, repository });
    }).finally(() => this.#cache.trimInBackground());
  }

  captureUncommitted(call: LauncherRequest<"capture_uncommitted">): LauncherResponse<"capture_uncommitted"> {
    const { user, handle, repository, parent } = call;
    return this.#withObjectStore(call, async (objects) => {
      const as = findUser(this.#config, user);
      const { roots, folders } = await rootMountsForPath(as, repository.work_tree);
      const maxFileBytes = this.#config.limits.collected_file;
      const captured = await this.#steps.run("capture", {
        subject: `${user}-${handle}`,
        as,
        folders: [...folders, objects.share("copied", true)],
        request: { roots, repository, parent, into: objectStoreMountPath("copied"), maxFileBytes },
        result: gitAndWorkspaceApi.capture_uncommitted.response,
      });
      // It is recorded like a run's commit, because the repository does not have it.
      const record = { warnings: objects.findCommit(parent)?.warnings ?? [], base: parent };
      if (captured.commit !== parent) objects.recordCommit("collected", captured.commit, record);
      return captured;
    });
  }

  async deliver(call: LauncherRequest<"deliver">): LauncherResponse<"deliver"> {
    const { user, handle, commit, branch, expected, folder_id: folderId } = call;
    const objects = new ConversationObjectStore(this.#layout, call);
    objects.requireCommit(commit);
    const { mirror } = call.repository;
    const store = objects.describe();
    // The client that uploaded the task's base is about to ask for the result.
    const packWithout = mirror?.source === "upload" ? [...store.bases, ...(expected ? [expected] : [])] : undefined;
    const { pack, ...delivered } = await this.#write(call, ({ as, folders }, paths) =>
      this.#steps.run("deliver", {
        subject: `${user}-${handle}`,
        as,
        folders: [...folders, ...objects.shareAll()],
        request: { ...paths, store, handle, commit, branch, expected, folderId, packWithout },
        result: deliveredSchema,
      }),
    );
    if (mirror && packWithout && pack) this.mirrors.answers.putPack({ user, id: mirror.id }, commit, packWithout, pack);
    return delivered;
  }

  async findConflicts(call: LauncherRequest<"find_conflicts">): LauncherResponse<"find_conflicts"> {
    if (call.commits.length < 2) return { pairs: [] };
    const options = await this.#readOnlyStep(call);
    return this.#steps.run("find-conflicts", { ...options, result: gitAndWorkspaceApi.find_conflicts.response });
  }

  async findCiChanges(call: LauncherRequest<"find_ci_changes">): LauncherResponse<"find_ci_changes"> {
    const options = await this.#readOnlyStep(call);
    return this.#steps.run("find-ci-changes", { ...options, result: gitAndWorkspaceApi.find_ci_changes.response });
  }

  async readBranches(call: LauncherRequest<"read_branches">): LauncherResponse<"read_branches"> {
    const options = await this.#readOnlyStep(call);
    return this.#steps.run("read-branches", { ...options, result: gitAndWorkspaceApi.read_branches.response });
  }

  async readHistory(call: LauncherRequest<"read_history">): LauncherResponse<"read_history"> {
    const options = await this.#readOnlyStep(call);
    return this.#steps.run("read-history", { ...options, result: gitAndWorkspaceApi.read_history.response });
  }

  async resolveTasks(call: LauncherRequest<"resolve_evaluation_tasks">): LauncherResponse<"resolve_evaluation_tasks"> {
    const result = gitAndWorkspaceApi.resolve_evaluation_tasks.response;
    return this.#steps.run("resolve-tasks", { ...(await this.#readOnlyStep(call)), result });
  }

  addHiddenTests({ handle, ...call }: LauncherRequest<"add_hidden_tests">): LauncherResponse<"add_hidden_tests"> {
    return this.#withObjectStore({ user: call.user, handle }, async (objects) => {
      objects.requireCommit(call.commit);
      const { as, folders, request } = await this.#readOnlyStep(call);
      const added = await this.#steps.run("add-hidden-tests", {
        subject: `${call.user}-${handle}`,
        as,
        folders: [...folders, ...objects.shareAll("collected")],
        request: { ...request, store: objects.describe() },
        result: gitAndWorkspaceApi.add_hidden_tests.response,
      });
      objects.recordCommit("collected", added.commit, { warnings: [], base: objects.findBase(call.commit) });
      return added;
    });
  }

  mergeContributions(call: LauncherRequest<"merge_contributions">): LauncherResponse<"merge_contributions"> {
    const { user, onto, contributions, date, branch } = call;
    const subject = branch && `${user}-${branch.name.replace("/", "-")}`;
    return this.#write(call, ({ as, folders }, paths) => {
      const options = { subject, as, folders, request: { ...paths, onto, contributions, date, branch } };
      return this.#steps.run("merge", { ...options, result: gitAndWorkspaceApi.merge_contributions.response });
    });
  }

  startMerge(call: LauncherRequest<"start_merge">): LauncherResponse<"start_merge"> {
    const { onto, contribution, date } = call;
    return this.#write(call, ({ as, folders }, paths) => {
      const options = { as, folders, request: { ...paths, onto, contribution, date } };
      return this.#steps.run("start-merge", { ...options, result: gitAndWorkspaceApi.start_merge.response });
    });
  }

  async findMerged(call: LauncherRequest<"find_merged">): LauncherResponse<"find_merged"> {
    const options = await this.#readOnlyStep(call);
    return this.#steps.run("find-merged", { ...options, result: gitAndWorkspaceApi.find_merged.response });
  }

  async inspectBranches(call: LauncherRequest<"inspect_branches">): LauncherResponse<"inspect_branches"> {
    const options = await this.#readOnlyStep(call);
    return this.#steps.run("inspect-branches", { ...options, result: gitAndWorkspaceApi.inspect_branches.response });
  }

  deleteBranch(call: LauncherRequest<"delete_branch">): LauncherResponse<"delete_branch"> {
    const { user, branch, force, local_tip: localTip } = call;
    const subject = `${user}-${branch.replace("/", "-")}`;
    return this.#write(call, ({ as, folders }, paths) => {
      const options = { subject, as, folders, request: { ...paths, branch, force, localTip } };
      return this.#steps.run("delete-branch", { ...options, result: gitAndWorkspaceApi.delete_branch.response });
    });
  }

  /** The user need not be in the config, because the files of one who has left must still be removed. */
  removeObjects(conversation: ConversationRef): Promise<void> {
    return this.#withObjectStore(conversation, (objects) => {
      objects.forgetCommits();
      return this.#steps.removeFolders(`${conversation.user}-${conversation.handle}`, [objects.dir]);
    });
  }

  async #share(
    user: string,
    { common_dir, mirror }: { common_dir: string; mirror?: Mirror | undefined },
  ): Promise<RepositoryAccess> {
    const as = findUser(this.#config, user);
    return mirror ? this.mirrors.share({ user, id: mirror.id }) : { as, ...(await rootMountsForPath(as, common_dir)) };
  }

  /** The options of a step that only reads the call's repository, and takes its other fields as they are. */
  async #readOnlyStep<Call extends { user: string; repository: ResolvedRepository }>({
    user,
    ...fields
  }: Call): Promise<Omit<RepositoryAccess, "roots"> & { request: Omit<Call, "user"> & RepositoryStepRequest }> {
    const { as, roots, folders } = await this.#share(user, fields.repository);
    return { as, folders, request: { ...fields, roots, repository: withOwnPaths(user, fields.repository) } };
  }

  async #write<T>(
    call: { user: string; repository: ResolvedRepository; commit?: string },
    step: WritingStep<T>,
  ): Promise<T> {
    const as = findUser(this.#config, call.user);
    const repository = withOwnPaths(call.user, call.repository);
    if (!repository.mirror) {
      const { folders, paths } = await shareForWriting(as, repository);
      return step({ as, folders }, paths);
    }
    return this.mirrors.changeBranch(
      { user: call.user, id: repository.mirror.id },
      (access) => step(access, { roots: access.roots, repository, writable: repository.common_dir }),
      call.commit,
    );
  }

  #withObjectStore<T>(ref: ConversationRef, task: (objects: ConversationObjectStore) => Promise<T>): Promise<T> {
    return this.#mutex.run(`${ref.user}/${ref.handle}`, () => task(new ConversationObjectStore(this.#layout, ref)));
  }
}

import { randomBytes } from "node:crypto";
import { access } from "node:fs/promises";
import { resolve } from "node:path";
import { z } from "zod";
import type { User } from "../../config/lookup.js";
import { AgentboxError } from "../../contract/errors.js";
import { type Repository, workspaceApi } from "../../contract/internal/launcher-api.js";
import type { RequestOf, ResponseOf } from "../../contract/public/operation.js";
import type { AllowedFolder, RepositoryWriteRequest } from "../../helper/step-types.js";
import { errnoOf } from "../../util/errors.js";
import type { Mount } from "../executors/docker/engine/engine.js";
import type { StepPlace, StepRunner } from "../executors/docker/helpers/step-runner.js";
import { exposeRoots } from "./allowed-roots.js";
import type { ConversationFolder, ConversationRef } from "./object-store.js";
import type { RefDigests } from "./ref-digests.js";

const WRITABLE_REPOSITORY = "/.agentbox/repository";

const resolvedSchema = workspaceApi.resolve_repo.response.extend({ refs_digest: z.string() });

type Api = typeof workspaceApi;

/** Steps that only read may run side by side, so each has a subject of its own. */
async function accessToRead(user: User, path: string): Promise<{ roots: AllowedFolder[]; place: StepPlace }> {
  const { roots, mounts } = await exposeRoots(user, path);
  return { roots, place: { subject: randomBytes(6).toString("hex"), as: user, mounts } };
}

/** The roots read-only, and the repository's common dir writable. The helper checks that the two agree. */
async function accessToWrite(
  user: User,
  repository: Repository,
): Promise<{ mounts: Mount[]; paths: RepositoryWriteRequest }> {
  const { roots, mounts } = await exposeRoots(user, repository.common_dir);
  const source = resolve(repository.common_dir);
  // Otherwise the engine would refuse the mount, in words that do not help.
  if (["ENOENT", "ENOTDIR"].includes((await access(source).catch(errnoOf)) ?? "")) {
    throw new AgentboxError("repository_refused", `The repository at ${JSON.stringify(source)} is gone; put it back.`);
  }
  return {
    mounts: [...mounts, { source, target: WRITABLE_REPOSITORY, writable: true }],
    paths: { roots, repository, writable: WRITABLE_REPOSITORY },
  };
}

function deliverySubject({ user, handle }: ConversationRef): string {
  return `${user}-${handle}`;
}

function placeToDeliver(user: User, folder: ConversationFolder, ref: ConversationRef, mounts: Mount[]): StepPlace {
  return { subject: deliverySubject(ref), as: user, mounts: [...mounts, ...folder.storeMounts()] };
}

/** The calls that touch a user's repository. Their helpers run as that user. */
export class Repositories {
  readonly #steps: StepRunner;
  readonly #digests: RefDigests;

  constructor(steps: StepRunner, digests: RefDigests) {
    this.#steps = steps;
    this.#digests = digests;
  }

  async resolve(
    user: User,
    { path, ref, branch, files }: RequestOf<Api["resolve_repo"]>,
  ): Promise<ResponseOf<Api["resolve_repo"]>> {
    const { roots, place } = await accessToRead(user, path);
    const remember = this.#digests.begin(user.name);
    const { refs_digest, ...resolved } = await this.#steps.run("resolve", {
      ...place,
      request: { roots, path, ref, branch, files },
      result: resolvedSchema,
    });
    remember(resolved.repository.common_dir, refs_digest);
    return resolved;
  }

  async expectDelivery(user: User, folder: ConversationFolder, ref: ConversationRef, to: Repository): Promise<void> {
    const { mounts } = await accessToWrite(user, to);
    await this.#steps.standBy("deliver", placeToDeliver(user, folder, ref, mounts));
  }

  expectNoDelivery(ref: ConversationRef): void {
    this.#steps.dismiss("deliver", deliverySubject(ref));
  }

  async deliver(
    user: User,
    folder: ConversationFolder,
    request: RequestOf<Api["deliver"]>,
  ): Promise<ResponseOf<Api["deliver"]>> {
    const { handle, repository, commit, branch, expected } = request;
    if (!folder.findCommit(commit)) throw new AgentboxError("wrong_state", `${handle} has no commit ${commit}.`);
    const { mounts, paths } = await accessToWrite(user, repository);
    return this.#steps.run("deliver", {
      ...placeToDeliver(user, folder, request, mounts),
      request: { ...paths, store: folder.store(), handle, commit, branch, expected },
      result: workspaceApi.deliver.response,
    });
  }

  async findConflicts(
    user: User,
    { repository, commits }: RequestOf<Api["find_conflicts"]>,
  ): Promise<ResponseOf<Api["find_conflicts"]>> {
    if (commits.length < 2) return { pairs: [] };
    const { roots, place } = await accessToRead(user, repository.common_dir);
    return this.#steps.run("find-conflicts", {
      ...place,
      request: { roots, repository, commits },
      result: workspaceApi.find_conflicts.response,
    });
  }

  async findMerged(
    user: User,
    { repository, before }: RequestOf<Api["find_merged"]>,
  ): Promise<ResponseOf<Api["find_merged"]>> {
    const { roots, place } = await accessToRead(user, repository.common_dir);
    return this.#steps.run("find-merged", {
      ...place,
      request: { roots, repository, before },
      result: workspaceApi.find_merged.response,
    });
  }

  async deleteBranch(
    user: User,
    { repository, branch, force }: RequestOf<Api["delete_branch"]>,
  ): Promise<ResponseOf<Api["delete_branch"]>> {
    const { mounts, paths } = await accessToWrite(user, repository);
    return this.#steps.run("delete-branch", {
      subject: `${user.name}-${branch.replace("/", "-")}`,
      as: user,
      mounts,
      request: { ...paths, branch, force },
      result: workspaceApi.delete_branch.response,
    });
  }
}

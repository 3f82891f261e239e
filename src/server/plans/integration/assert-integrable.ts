import { AgentboxError } from "../../../contract/errors.js";
import type { ResolvedRepository } from "../../../contract/internal/launcher-api.js";
import { type BatchRequest, type BatchTask, withBatchDefaults } from "../../../contract/public/batch.js";
import type { PublishRequest } from "../../../contract/public/requests.js";
import type { ApiCall } from "../../access/caller.js";
import {
  addPullRequestBaseBranch,
  assertRemoteSupportsOptions,
  remoteUrlOf,
  resolvePublishOptions,
} from "../../tasks/admit-publishing.js";
import { throwInvalidRequest } from "../../tasks/invalid-request.js";
import { identifyAndRefreshRepository } from "../../tasks/repository-source.js";
import { chooseUploadedBase } from "../../tasks/uploaded-base.js";
import { type AdmissionDeps, resolveBaseCommit } from "../../tasks/validate-and-start.js";

/** Refuses a push or a pull request for the whole that the repository's remote cannot serve. */
export async function assertCanPublish(
  deps: AdmissionDeps,
  call: ApiCall,
  repository: ResolvedRepository,
  request: PublishRequest & { base_ref?: string | undefined },
): Promise<void> {
  if (request.publish_failed)
    throwInvalidRequest("publish_failed does nothing with integrate, whose branch holds only work that passes.");
  const options = resolvePublishOptions(request);
  assertRemoteSupportsOptions(call, remoteUrlOf(repository), options);
  await addPullRequestBaseBranch(deps, call.user, repository, { ...options, baseRef: request.base_ref });
}

interface Start {
  repository: ResolvedRepository;
  base: string;
  uncommitted: boolean;
}

async function resolveStart(deps: AdmissionDeps, call: ApiCall, task: Omit<BatchTask, "needs">): Promise<Start> {
  const { upload, base_ref, include_uncommitted: uncommitted = false } = task;
  const ref = upload ? chooseUploadedBase(upload, task) : uncommitted ? "HEAD" : base_ref;
  const { origin, pinned } = await resolveBaseCommit(
    deps,
    call,
    await identifyAndRefreshRepository(deps, call, task),
    { ref, files: [] },
    task,
  );
  return { repository: origin.repository, base: pinned.base, uncommitted };
}

/**
 * Gives a function that refuses a task of a batch with `integrate` whose work could not be merged with that of the
 * first one. Tasks that name their repository and base in the same way cost one look-up together.
 */
export function createIntegrableTaskValidator(
  deps: AdmissionDeps,
  call: ApiCall,
  batch: BatchRequest,
): (own: BatchTask) => Promise<void> {
  const starts = new Map<string, Start>();
  return async (own) => {
    if (own.push || own.pull_request || own.publish_failed)
      throwInvalidRequest("With integrate, only the whole is published; set pull_request or push on the batch.");
    const task = withBatchDefaults(batch, own);
    // It has no work to merge, and may well review another branch.
    if (task.read_only) return;
    const key = JSON.stringify([task.repo_path, task.repo_url, task.upload, task.base_ref, task.include_uncommitted]);
    if (starts.has(key)) return;
    const start = await resolveStart(deps, call, task);
    const [first = start] = starts.values();
    if (start.repository.common_dir !== first.repository.common_dir)
      throwInvalidRequest("integrate needs all tasks in one repository, and this one is in another; split the batch.");
    // A task with needs starts from their work.
    if (own.needs?.length) return;
    if (start.base !== first.base || start.uncommitted !== first.uncommitted) {
      const sentence =
        "integrate needs all tasks to start from one commit, and this one starts from another; set base_ref and include_uncommitted only on the batch.";
      throw new AgentboxError("invalid_request", sentence);
    }
    if (starts.size === 0) await assertCanPublish(deps, call, start.repository, batch);
    starts.set(key, start);
  };
}

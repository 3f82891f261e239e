import { isBatchId } from "../../contract/batch-id.js";
import { AgentboxError } from "../../contract/errors.js";
import { mirrorGitDir, uploadMirrorId } from "../../contract/internal/mirror-api.js";
import type { RequestOf } from "../../contract/public/operation-types.js";
import type { MirroredTask, TaskBranch, UploadApi } from "../../contract/public/upload-api.js";
import type { IntegrationRecord } from "../store/integration-records.js";
import type { Conversation } from "../store/records.js";
import type { Store } from "../store/store.js";

/** A task, or a batch that integrates, under its id. */
export type BranchOwner = Pick<
  Conversation,
  "handle" | "user" | "repository" | "trusted" | "branch" | "tip" | "fetched" | "keptBranches" | "closedAt"
>;

export function integrationAsBranchOwner({ id, user, plan, delivered, fetched }: IntegrationRecord): BranchOwner {
  const { repository, base } = plan.target;
  return {
    handle: id,
    user,
    repository,
    trusted: base,
    branch: delivered?.branch ?? "",
    tip: delivered?.commit,
    fetched,
  };
}

function findOwner(store: Store, handle: string): BranchOwner | undefined {
  const integration = isBatchId(handle) && store.integrations.find(handle);
  return integration ? integrationAsBranchOwner(integration) : store.conversations.find(handle);
}

/** A task's branches that are in its repository, as they were last delivered. */
export function listTaskBranches(store: Store, conversation: BranchOwner): TaskBranch[] {
  const { handle, branch, tip, closedAt, keptBranches = [] } = conversation;
  const extra = store.invocationsOf(handle).flatMap(({ extraBranches = [] }) => extraBranches);
  const all = [...(tip ? [{ branch, commit: tip }] : []), ...extra.map(({ branch, commit }) => ({ branch, commit }))];
  return closedAt ? all.filter((one) => keptBranches.includes(one.branch)) : all;
}

/** The branches whose only copy is in a mirror. */
export function listUnfetchedBranches(store: Store, conversation: BranchOwner): TaskBranch[] {
  if (!conversation.repository.mirror) return [];
  const pushed = store.invocationsOf(conversation.handle).map(({ publishing }) => publishing?.pushed?.commit);
  return listTaskBranches(store, conversation).filter(
    ({ branch, commit }) => conversation.fetched?.[branch] !== commit && !pushed.includes(commit),
  );
}

/** Records that these commits have been fetched. A commit that is not a branch's tip is ignored. */
export function recordFetched(store: Store, handle: string, branches: TaskBranch[]): void {
  const conversation = findOwner(store, handle) as BranchOwner;
  const confirmed = listTaskBranches(store, conversation)
    .filter(({ commit }) => branches.some((one) => one.commit === commit))
    .map(({ branch, commit }) => [branch, commit]);
  (isBatchId(handle) ? store.integrations : store.conversations).update(handle, {
    fetched: { ...conversation.fetched, ...Object.fromEntries(confirmed) },
  });
}

/** Not even an admin gets another user's task here, since a download gives the repository's whole history. */
export function findOwnTask(store: Store, user: string, handle: string): BranchOwner {
  const conversation = findOwner(store, handle);
  if (conversation?.user === user) return conversation;
  const sentence = `No task of yours has the handle ${JSON.stringify(handle)}; list_delegations (agentbox list) shows them.`;
  throw new AgentboxError("not_found", sentence);
}

/** The tasks, checks and integrations that began from a mirror. */
export function listConversationsOfMirror(store: Store, user: string, id: string): BranchOwner[] {
  const gitDir = mirrorGitDir(user, id);
  const conversations = store.handlesIn(user, gitDir).flatMap((handle) => store.conversations.find(handle) ?? []);
  return [...conversations, ...store.integrationsIn(user, gitDir).map(integrationAsBranchOwner)];
}

function describe(store: Store, conversation: BranchOwner): MirroredTask[] {
  const { handle, repository, trusted, fetched } = conversation;
  if (!repository.mirror) return [];
  const { id, source, name } = repository.mirror;
  const invocations = store.invocationsOf(handle);
  return [
    {
      handle,
      repository: source === "upload" ? id.slice(uploadMirrorId("").length) : undefined,
      repo: name,
      running: [...invocations, store.batches.find(handle)].some((each) => each?.state === "running"),
      bases: [
        ...new Set([
          ...invocations.map(({ base, newBase }) => newBase?.tip ?? base).reverse(),
          ...(trusted ? [trusted] : []),
        ]),
      ],
      branches: listTaskBranches(store, conversation).map((one) => ({ ...one, fetched: fetched?.[one.branch] })),
    },
  ];
}

export function listMirroredTasks(
  store: Store,
  user: string,
  { handle, repository, all }: RequestOf<UploadApi["list_mirrored_tasks"]>,
): MirroredTask[] {
  if (handle !== undefined) return describe(store, findOwnTask(store, user, handle));
  if (repository === undefined) throw new AgentboxError("invalid_request", "Give handle or repository.");
  // The host does not learn that a batch's branch was cleaned up, so one that has been fetched is not offered again.
  return listConversationsOfMirror(store, user, uploadMirrorId(repository))
    .filter(
      (one) =>
        (all && !one.closedAt && !isBatchId(one.handle) ? listTaskBranches : listUnfetchedBranches)(store, one).length >
        0,
    )
    .flatMap((conversation) => describe(store, conversation));
}

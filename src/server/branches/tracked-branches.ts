import { basename } from "node:path";
import type { ResolvedRepository } from "../../contract/internal/launcher-api.js";
import type { BranchStateQuery, CurrentBranchState } from "../../contract/public/branches.js";
import { groupBy } from "../../util/group-by.js";
import type { IntegrationRecord } from "../store/integration-records.js";
import { findLatestAcceptedBase } from "../store/new-base-follow-ups.js";
import type { Conversation } from "../store/records.js";
import type { Store } from "../store/store.js";

/** By a task's handle or a batch's id. */
export type BranchStatesById = Map<string, CurrentBranchState>;

interface DeliveredBranch {
  user: string;
  repository: ResolvedRepository;
  query: BranchStateQuery;
  /** In a mirror, the last commit of it that a client has fetched. */
  fetched: string | undefined;
}

export interface IntegratedBranch extends DeliveredBranch {
  integration: IntegrationRecord;
}

export interface TaskBranch extends DeliveredBranch {
  conversation: Conversation;
  /** The integrated branches that hold its work, each with the commit of the task that it holds. */
  holders: { branch: IntegratedBranch; holds: string }[];
}

/** A branch that agentbox has delivered, as the store knows it. */
export type TrackedBranch = TaskBranch | IntegratedBranch;

export const isTaskBranch = (branch: TrackedBranch): branch is TaskBranch => "conversation" in branch;

/** Only the client can say what has become of such a branch. */
export const isInUploadedRepository = ({ repository }: TrackedBranch): boolean =>
  repository.mirror?.source === "upload";

const repositoryKey = (user: string, { common_dir }: ResolvedRepository): string => `${user} ${common_dir}`;

function worktreeOf({ git_dir, common_dir }: ResolvedRepository): string | undefined {
  return git_dir === common_dir ? undefined : basename(git_dir);
}

function trackIntegration(integration: IntegrationRecord | undefined): IntegratedBranch | undefined {
  if (!integration?.delivered) return undefined;
  const { id, user, plan, delivered, ended, fetched } = integration;
  const { repository } = plan.target;
  const base = ended?.outcome.base ?? plan.target.base;
  const query = { id, ...delivered, base, worktree: worktreeOf(repository), measure: true };
  return { user, repository, query, fetched: fetched?.[delivered.branch], integration };
}

/** The commit of a task that an integration holds: the one that it was given, or what its repairs made of that. */
function findHeldCommit(
  store: Store,
  { id, plan, ended, delivered }: IntegrationRecord,
  handle: string,
): string | undefined {
  const isIncluded = ended?.outcome.included.some((task) => task.handle === handle);
  if (!isIncluded || ended?.pass !== plan.pass || ended.outcome.commit !== delivered?.commit) return undefined;
  const endedAt = store.batches.find(id)?.completedAt ?? Number.POSITIVE_INFINITY;
  let tip = plan.candidates.find((candidate) => candidate.id === handle)?.contribution.tip;
  for (const { newBase, createdAt, delivered } of store.invocationsOf(handle)) {
    if (newBase?.accepted && newBase.tip === tip && createdAt <= endedAt) tip = delivered?.commit ?? tip;
  }
  return tip;
}

/** The branches of these tasks and batches. One that has delivered nothing is left out. */
export function loadTrackedBranches(store: Store, ids: Iterable<string>): TrackedBranch[] {
  const integrations = new Map<string, IntegratedBranch[]>();
  const integrationsBeside = ({ user, repository }: Conversation): IntegratedBranch[] => {
    const key = repositoryKey(user, repository);
    const found =
      integrations.get(key) ??
      store.integrationsIn(user, repository.common_dir).flatMap((each) => trackIntegration(each) ?? []);
    integrations.set(key, found);
    return found;
  };
  return [...new Set(ids)].flatMap((id): TrackedBranch | [] => {
    const conversation = store.conversations.find(id);
    if (!conversation) return trackIntegration(store.integrations.find(id)) ?? [];
    const { user, repository, branch, tip, fetched } = conversation;
    if (tip === undefined) return [];
    const base = findLatestAcceptedBase(store.invocationsOf(id)) ?? conversation.base;
    const holders = integrationsBeside(conversation).flatMap((holder) => {
      const holds = findHeldCommit(store, holder.integration, id);
      return holds === undefined ? [] : [{ branch: holder, holds }];
    });
    const query = { id, branch, commit: tip, base, worktree: worktreeOf(repository) };
    return { user, repository, query, fetched: fetched?.[branch], conversation, holders };
  });
}

/** These branches, and the integrated branches on which their status depends. Those come first. */
export function withIntegratedBranches(branches: TrackedBranch[]): TrackedBranch[] {
  const holders = branches.flatMap((each) => (isTaskBranch(each) ? each.holders.map(({ branch }) => branch) : []));
  return [...new Map([...holders, ...branches].map((each) => [each.query.id, each])).values()];
}

export function groupByRepository(branches: TrackedBranch[]): TrackedBranch[][] {
  return [...groupBy(branches, ({ user, repository }) => repositoryKey(user, repository)).values()];
}

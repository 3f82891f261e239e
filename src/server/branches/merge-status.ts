import { repositoryName } from "../../contract/internal/mirror-api.js";
import type { MergeStatus } from "../../contract/public/branches.js";
import type { DelegationLogWriter } from "../log/delegation-log-writer.js";
import type { Conversation } from "../store/records.js";
import type { Store } from "../store/store.js";
import {
  type BranchStatesById,
  isInUploadedRepository,
  isTaskBranch,
  type TaskBranch,
  type TrackedBranch,
} from "./tracked-branches.js";

export interface MergeStatusDeps {
  store: Store;
  delegationLog: DelegationLogWriter;
}

export interface MergeStatusFinding {
  status: MergeStatus;
  /** The integrated branch by which the work was merged. */
  through?: string;
}

/** What a repository's facts say has become of a task's work. Undefined if they do not tell. */
export function findMergeStatus(task: TaskBranch, facts: BranchStatesById): MergeStatusFinding | undefined {
  const own = facts.get(task.query.id);
  if (!own) return undefined;
  const holders = task.holders
    .filter(({ holds }) => holds === (own.tip ?? task.query.commit))
    .map(({ branch }) => facts.get(branch.query.id));
  const through = holders.find((holder) => holder?.merged)?.branch;
  if (through !== undefined || own.merged) return { status: "merged", through };
  if (own.tip !== undefined || holders.some((holder) => holder?.tip !== undefined)) return { status: "open" };
  // Once git has pruned a deleted branch's commit, a squash of it cannot be told from work that was thrown away.
  const isCertain = own.merged === false && holders.every((holder) => holder?.merged === false);
  return isCertain ? { status: "discarded" } : undefined;
}

/** What is on record of a task's present tip. Earlier releases recorded only what they logged. */
export function recordedStatusOfTip({ seen, tip, mergeStatus }: Conversation): MergeStatus | undefined {
  if (!seen) return mergeStatus;
  return seen.commit === tip ? seen.status : undefined;
}

/** Logs a task's status, unless it is logged already. Only discarded work can still change, by being merged after all. */
export function recordMergeStatus(
  { store, delegationLog }: MergeStatusDeps,
  handle: string,
  { status, through }: MergeStatusFinding,
): void {
  const conversation = store.conversations.find(handle);
  if (!conversation) return;
  const { user, repository, branch, tip, latestInvocation } = conversation;
  const { state, label } = store.invocations.get(latestInvocation);
  // A follow-up may be about to make the branch again.
  if (status === "discarded" && state === "running") return;
  if (tip !== undefined && status !== (recordedStatusOfTip(conversation) ?? "open"))
    store.conversations.update(handle, { seen: { commit: tip, status } });
  if (status === "open" || [status, "merged"].includes(conversation.mergeStatus ?? "")) return;
  store.transaction(() => {
    store.conversations.update(handle, { mergeStatus: status });
    const repo = repositoryName(repository);
    delegationLog.queue(status, user, { handle, label, repo, branch, commit: tip, merged_through: through });
  });
  delegationLog.flush();
}

/** The host cannot read an uploaded checkout, so it keeps what the client says of an integrated branch. */
function recordIntegration(store: Store, { query: { id, commit } }: TrackedBranch, facts: BranchStatesById): void {
  const { tip, merged } = facts.get(id) ?? {};
  if (merged === undefined) return;
  const status = merged ? "merged" : tip === undefined ? "discarded" : "open";
  store.integrations.update(id, { seen: { commit, status } });
}

export function recordBranchMergeStatuses(
  deps: MergeStatusDeps,
  branches: TrackedBranch[],
  facts: BranchStatesById,
): void {
  for (const each of branches)
    if (!isTaskBranch(each) && isInUploadedRepository(each)) recordIntegration(deps.store, each, facts);
  for (const task of branches.filter(isTaskBranch)) {
    const { id, commit } = task.query;
    const finding = findMergeStatus(task, facts);
    // A follow-up may have delivered while the repository was being read.
    if (finding && deps.store.conversations.find(id)?.tip === commit) recordMergeStatus(deps, id, finding);
  }
}

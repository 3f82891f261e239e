import { repositoryName } from "../../contract/internal/mirror-api.js";
import type { CurrentBranchState, ListedBranch } from "../../contract/public/branches.js";
import { checkAsTaskResult } from "../results/check-as-task-result.js";
import { type ResultDeps, resultWithoutUntrusted } from "../results/result-without-untrusted.js";
import { computeWholeBranchFigures } from "../results/whole-branch.js";
import { findEffectiveInvocation } from "../store/new-base-follow-ups.js";
import type { Invocation } from "../store/records.js";
import { findMergeStatus, recordedStatusOfTip } from "./merge-status.js";
import {
  type BranchStatesById,
  groupByRepository,
  type IntegratedBranch,
  isInUploadedRepository,
  isTaskBranch,
  type TaskBranch,
  type TrackedBranch,
} from "./tracked-branches.js";

type Verdict = Pick<ListedBranch, "verdict" | "check">;
/** `at` is when it was reached. */
type DatedVerdict = Verdict & { at: number };
type OwnFields = Omit<ListedBranch, "branch" | "repo" | "commit">;

const verdictOf = (passed: boolean): Verdict["verdict"] => (passed ? "passed" : "failed");

/** By commit, the last verdict of a standalone check in these branches' repository. */
function findCheckVerdicts(
  sources: ResultDeps,
  branches: TrackedBranch[],
  commits: string[],
): Map<string, DatedVerdict> {
  const { user, repository } = branches[0] as TrackedBranch;
  const verdicts = new Map<string, DatedVerdict>();
  for (const invocation of sources.store.checksOfCommits(user, repository.common_dir, commits)) {
    const { checks, handle } = checkAsTaskResult(sources, invocation);
    const at = invocation.completedAt ?? 0;
    if (checks) verdicts.set(invocation.base, { verdict: verdictOf(checks.passed), check: handle, at });
  }
  return verdicts;
}

function latestOf(verdicts: (DatedVerdict | undefined)[]): Verdict | undefined {
  const latest = verdicts.reduce((best, each) => (each && each.at >= (best?.at ?? 0) ? each : best), undefined);
  return latest && { verdict: latest.verdict, check: latest.check };
}

/** The verdict that a prompt's own checks gave this commit. A follow-up that changed nothing may have checked it again. */
function findOwnVerdict(sources: ResultDeps, invocation: Invocation, commit: string): DatedVerdict | undefined {
  const { checks, runs } = resultWithoutUntrusted(sources, invocation);
  const checked = runs.find(({ chosen }) => chosen)?.commit ?? invocation.delivered?.commit;
  return checks && checked === commit
    ? { verdict: verdictOf(checks.passed), at: invocation.completedAt ?? 0 }
    : undefined;
}

function describeTask(
  sources: ResultDeps,
  task: TaskBranch,
  { commit, checked, facts }: { commit: string; checked: DatedVerdict | undefined; facts: BranchStatesById },
): OwnFields {
  const { handle, closedAt } = task.conversation;
  const all = sources.store.invocationsOf(handle);
  const ended = all.filter(({ state }) => state !== "running");
  const deliveries = all.filter(({ delivered }) => delivered?.commit === commit);
  const lastDelivery = all.findLast(({ delivered }) => delivered?.commit === task.query.commit);
  const { changes, flags } = computeWholeBranchFigures(
    sources,
    deliveries.at(-1) ?? lastDelivery ?? findEffectiveInvocation(all),
  );
  const judged = latestOf([...ended.map((each) => findOwnVerdict(sources, each, commit)), checked]);
  const isIncomplete = deliveries.length > 0 && !deliveries.some(({ state }) => state === "completed");
  const finding = findMergeStatus(task, facts);
  const isRead = facts.has(handle);
  // Without the repository, the record speaks only for a branch that cannot change any more.
  const status = finding?.status ?? (closedAt || isRead ? recordedStatusOfTip(task.conversation) : undefined);
  const shown = flags.filter((code) => code !== "merge_conflict");
  return {
    handle,
    label: all.findLast(({ label }) => label)?.label,
    ...(ended.length < all.length
      ? { verdict: "running" }
      : (judged ?? { verdict: isIncomplete ? "incomplete" : "unverified" })),
    moved: deliveries.length === 0 || undefined,
    changes: deliveries.length > 0 ? changes : undefined,
    review_flags: shown.length > 0 ? shown : undefined,
    merged: status && status === "merged",
    merged_through: finding?.through,
    gone: (closedAt !== undefined && !isRead) || undefined,
  };
}

function describeIntegration(
  { store }: ResultDeps,
  { integration: { id, ended }, query }: IntegratedBranch,
  { commit, checked, facts }: { commit: string; checked: DatedVerdict | undefined; facts: BranchStatesById },
): OwnFields {
  const { state, completedAt = 0 } = store.batches.find(id) ?? {};
  const outcome = ended?.outcome.commit === query.commit ? ended.outcome : undefined;
  const checks = commit === query.commit ? outcome?.checks : undefined;
  const judged = latestOf([checked, checks && { verdict: verdictOf(checks.passed), at: completedAt }]);
  return {
    batch_id: id,
    ...(state === "running" ? { verdict: "running" } : (judged ?? { verdict: "unverified" })),
    moved: commit !== query.commit || undefined,
    review_flags: outcome?.review_flags,
    merged: facts.get(id)?.merged,
  };
}

function needsFetch(branch: TrackedBranch, found: CurrentBranchState | undefined): boolean {
  if (!isInUploadedRepository(branch) || (isTaskBranch(branch) && branch.conversation.closedAt)) return false;
  const isHere = found?.tip !== undefined || found?.merged !== undefined;
  return branch.fetched !== branch.query.commit || (found !== undefined && !isHere);
}

/** Joins what the store knows of branches with what their repositories said, where they could be asked. */
export function describeBranches(
  sources: ResultDeps,
  branches: TrackedBranch[],
  facts: BranchStatesById,
): ListedBranch[] {
  const tipOf = ({ query }: TrackedBranch): string => facts.get(query.id)?.tip ?? query.commit;
  return groupByRepository(branches).flatMap((group) => {
    const checks = findCheckVerdicts(sources, group, group.map(tipOf));
    return group.map((each): ListedBranch => {
      const [found, commit] = [facts.get(each.query.id), tipOf(each)];
      const now = { commit, checked: checks.get(commit), facts };
      const own = isTaskBranch(each) ? describeTask(sources, each, now) : describeIntegration(sources, each, now);
      const needs_fetch = needsFetch(each, found) || undefined;
      return {
        branch: found?.branch ?? each.query.branch,
        repo: repositoryName(each.repository),
        commit,
        ...own,
        changes: own.changes ?? found?.changes,
        conflicts: own.merged ? undefined : found?.conflicts,
        unmerged_base: own.merged ? undefined : found?.unmerged_base,
        gone: own.gone ?? ((found && found.tip === undefined && !needs_fetch) || undefined),
        needs_fetch,
      };
    });
  });
}

import { setTimeout as sleep } from "node:timers/promises";
import { isBatchId } from "../../contract/batch-id.js";
import { toAgentboxError } from "../../contract/errors.js";
import { MAX_CONFLICT_CHECK_COMMITS } from "../../contract/internal/launcher-api.js";
import { handleOrBatchIdOf } from "../../contract/public/branches.js";
import type { Review } from "../../contract/public/dashboard-api.js";
import type { Warning } from "../../contract/public/results.js";
import { groupBy } from "../../util/group-by.js";
import type { ApiCall } from "../access/caller.js";
import { type BranchDeps, listBranches } from "../branches/list-branches.js";
import { isTaskBranch, loadTrackedBranches } from "../branches/tracked-branches.js";
import { findRequestedBatch } from "../plans/batch-operations.js";
import type { ResultDeps } from "../results/result-without-untrusted.js";
import type { Store } from "../store/store.js";
import { findRequestedInvocation } from "../tasks/find-invocation.js";
import { classifyWork } from "./classify.js";
import type { ConflictFinder } from "./conflict-finder.js";
import { buildIntegrationReviewEntry, buildTaskReviewEntry, isOpenTask, type ReviewEntry } from "./review-entries.js";

const DEFAULT_LIMIT = 100;
/** A hundred branches that all change one file take a minute to compare. */
const COMPARE_WAIT_MS = 10_000;

export interface ReviewDeps {
  branches: BranchDeps;
  sources: ResultDeps;
  conflicts: ConflictFinder;
}

/** Marks the tasks whose present tip is in an integrated branch that can be merged, and the branches that lack it. */
function markIncluded(store: Store, entries: Map<string, ReviewEntry>): void {
  for (const task of loadTrackedBranches(store, entries.keys()).filter(isTaskBranch)) {
    const { item, facts } = entries.get(task.query.id) as ReviewEntry;
    for (const { branch, holds } of task.holders) {
      const holder = entries.get(branch.query.id);
      const listed = holder?.item.branch;
      if (!listed || listed.gone || listed.merged) continue;
      if (holds !== item.branch?.commit) holder.facts.outdated = (holder.facts.outdated ?? 0) + 1;
      else if (!listed.moved && listed.verdict !== "failed") item.included_in = facts.includedIn = holder.item.id;
    }
  }
}

/** The latest open tasks of these tasks' repositories, which they may conflict with. */
function listTasksBeside(store: Store, handles: string[]): string[] {
  const tasks = handles.flatMap((handle) => store.conversations.find(handle) ?? []).filter(isOpenTask);
  const scopes = tasks.map(({ user, repository: { common_dir } }) => ({ user, common_dir }));
  return [...new Map(scopes.map((scope) => [JSON.stringify(scope), scope])).values()]
    .flatMap((scope) => store.latestTaskHandles(scope, "ended", MAX_CONFLICT_CHECK_COMMITS))
    .filter((handle) => isOpenTask(store.conversations.find(handle)));
}

/** Compares the work of one repository that might be merged, each with each. */
async function markConflicts(finder: ConflictFinder, all: ReviewEntry[]): Promise<Warning[]> {
  const open = all.filter(
    ({ facts }) => facts.branch && !facts.branch.merged && ["ready", "look"].includes(classifyWork(facts).group),
  );
  const compared = open.slice(0, MAX_CONFLICT_CHECK_COMMITS);
  if (compared.length < 2) return [];
  const { item, repository } = compared[0] as ReviewEntry;
  for (const { facts } of open) facts.conflictsWith = undefined;
  const commits = compared.map(({ facts }) => facts.branch?.commit as string);
  const unknown = (why: string): Warning[] => [
    {
      code: "conflicts_unknown",
      message: `The branches of ${JSON.stringify(item.repo)} were not compared with each other. ${why}`,
    },
  ];
  try {
    const timeout = sleep(COMPARE_WAIT_MS, undefined, { ref: false });
    const pairs = await Promise.race([finder.findPairs(item.user, repository, commits), timeout]);
    if (!pairs) return unknown("That is still under way.");
    for (const [at, entry] of compared.entries()) {
      const others = pairs.flatMap(([a, b]) => (a === at ? compared[b] : b === at ? compared[a] : undefined) ?? []);
      entry.item.conflicts_with = others.length > 0 ? others.map((other) => other.item.id) : undefined;
      entry.facts.conflictsWith = others.map((other) => other.item.title);
    }
    return [];
  } catch (error) {
    return unknown(toAgentboxError(error).message);
  }
}

/** Whose work is reviewed, and in which repository. Except for an admin, another user's id is not found. */
function findScope(store: Store, call: ApiCall, id: string | undefined): { user?: string; common_dir?: string } {
  if (id === undefined) return call.admin ? {} : { user: call.user };
  const batch = findRequestedBatch(store, call, { handle: id });
  if (batch)
    return { user: batch.user, common_dir: store.integrations.find(id)?.plan.target.repository.common_dir ?? "" };
  const { user, repository } = findRequestedInvocation(store, call, { handle: id });
  return { user, common_dir: repository.common_dir };
}

/** How the latest work stands now. Each repository is read once, and its open branches are compared once. */
export async function readReview(
  deps: ReviewDeps,
  call: ApiCall,
  { id, limit = DEFAULT_LIMIT }: { id?: string | undefined; limit?: number | undefined },
): Promise<Review> {
  const { sources } = deps;
  const { store } = sources;
  const scope = findScope(store, call, id);
  // Each has its own limit, so that a long queue does not hide what is ready.
  const lists = (["ended", "running"] as const).map((which) => store.latestTaskHandles(scope, which, limit + 1));
  const handles = lists.flatMap((list) => list.slice(0, limit));
  const latest = [...store.listIntegrationIds(scope, limit), ...handles];
  const shown = new Set(id === undefined ? latest : [id]);
  const ids = [...new Set([...shown, ...latest, ...listTasksBeside(store, handles)])];
  const listed = await listBranches(deps.branches, sources, call, ids);
  const branches = new Map(listed.branches.map((branch) => [handleOrBatchIdOf(branch), branch]));
  const entries = ids
    .flatMap(
      (each) =>
        (isBatchId(each)
          ? buildIntegrationReviewEntry(store, each, branches.get(each), call.user)
          : buildTaskReviewEntry(sources, each, branches.get(each))) ?? [],
    )
    .sort((a, b) => b.at - a.at);
  markIncluded(store, new Map(entries.map((entry) => [entry.item.id, entry])));
  const warnings = [...listed.warnings];
  for (const group of groupBy(entries, ({ item, repository }) => `${item.user} ${repository.common_dir}`).values())
    warnings.push(...(await markConflicts(deps.conflicts, group)));
  const items = entries
    .filter(({ item }) => shown.has(item.id))
    .map(({ item, facts }) => ({ ...item, ...classifyWork(facts) }));
  return { items, more: id === undefined && lists.some(({ length }) => length > limit), warnings };
}

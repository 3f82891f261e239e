import { setTimeout as sleep } from "node:timers/promises";
import { isBatchId } from "../../contract/batch-id.js";
import { toAgentboxError } from "../../contract/errors.js";
import type { ResolvedRepository } from "../../contract/internal/launcher-api.js";
import { repositoryName } from "../../contract/internal/mirror-api.js";
import { type ListedBranch, ownerOf } from "../../contract/public/branches.js";
import type { Warning } from "../../contract/public/results.js";
import type { Review, ReviewItem } from "../../contract/public/review-api.js";
import { groupBy } from "../../util/group-by.js";
import type { ApiCall } from "../access/caller.js";
import { type BranchDeps, listBranches } from "../branches/list-branches.js";
import { isTaskBranch, trackBranches } from "../branches/tracked-branches.js";
import { findRequestedBatch } from "../plans/batch-operations.js";
import { sumPlanUsage } from "../plans/batch-summary.js";
import { iso, type ResultDeps, resultWithoutUntrusted } from "../results/result-without-untrusted.js";
import { sumUsage } from "../results/task-runs.js";
import { findStandingInvocation } from "../store/new-base.js";
import type { Invocation } from "../store/records.js";
import type { Store } from "../store/store.js";
import { findRequestedInvocation } from "../tasks/find-invocation.js";
import { classifyWork, type ReviewFacts } from "./classify.js";
import { type ConflictFinder, MAX_COMPARED } from "./conflict-finder.js";

const DEFAULT_LIMIT = 100;
/** A hundred branches that all change one file take a minute to compare. */
const COMPARE_WAIT_MS = 10_000;

export interface ReviewDeps {
  branches: BranchDeps;
  sources: ResultDeps;
  conflicts: ConflictFinder;
}

interface Entry {
  item: Omit<ReviewItem, "group" | "reasons">;
  facts: ReviewFacts;
  repository: ResolvedRepository;
  at: number;
}

export function titleOfTask(invocations: Invocation[]): string {
  const [first] = invocations as [Invocation];
  return invocations.findLast(({ label }) => label)?.label ?? first.subject;
}

function describeTask(sources: ResultDeps, handle: string, listed: ListedBranch | undefined): Entry | undefined {
  const { store } = sources;
  const conversation = store.conversations.find(handle);
  if (!conversation) return undefined;
  const { user, repository, closedAt, mergeStatus } = conversation;
  const all = store.invocationsOf(handle);
  const latest = all.find(({ state }) => state === "running") ?? findStandingInvocation(all);
  const result = resultWithoutUntrusted(sources, latest);
  const { state, kind, repo, pull_request, completed_at } = result;
  const source = repository.mirror?.source ?? "path";
  // Only its client can read an uploaded checkout, so this is what that last reported.
  const isSettled = source === "upload" && listed && mergeStatus;
  const branch = isSettled
    ? { ...listed, merged: mergeStatus === "merged", gone: mergeStatus === "discarded" || listed.gone }
    : listed;
  const facts = {
    ...{ ...result, branch, source, conflictsWith: [], cleanedUp: closedAt !== undefined },
    undelivered: latest.awaitsDelivery,
    stale: store.taskNeeds.find(handle)?.stale !== undefined,
    extraBranches: result.extra_branches?.length,
  } satisfies ReviewFacts;
  const own = {
    id: handle,
    title: titleOfTask(all),
    user,
    usage: sumUsage(store, all),
    cleaned_up: closedAt ? true : undefined,
  };
  const item = { ...own, state, kind, repo, pull_request, completed_at, source, branch } satisfies Entry["item"];
  return { item, facts, repository, at: latest.completedAt ?? latest.createdAt };
}

function describeIntegration(store: Store, id: string, branch: ListedBranch | undefined): Entry | undefined {
  const [batch, record] = [store.batches.find(id), store.integrations.find(id)];
  if (!batch || !record || !branch) return undefined;
  const { repository } = record.plan.target;
  const { included = [], left_out = [], checks, publish, pull_request } = record.ended?.outcome ?? {};
  const source = repository.mirror?.source ?? "path";
  const state = batch.state === "running" ? batch.state : "completed";
  const leftOut = left_out.filter(({ reason }) => reason !== "no_changes").length;
  const title = `Integration of ${included.length} ${included.length === 1 ? "branch" : "branches"}`;
  const own = { id, title, user: batch.user, usage: sumPlanUsage(store, id), completed_at: iso(batch.completedAt) };
  return {
    item: { ...own, state, repo: repositoryName(repository), pull_request, source, branch },
    facts: { state, branch, source, checks, publish, leftOut, cleanedUp: false, conflictsWith: [] },
    repository,
    at: batch.completedAt ?? batch.startedAt,
  };
}

/** Marks the tasks whose present tip is in an integrated branch that is still open. */
function markIncluded(store: Store, entries: Map<string, Entry>): void {
  for (const task of trackBranches(store, entries.keys()).filter(isTaskBranch)) {
    const { item, facts } = entries.get(task.query.id) as Entry;
    const holder = task.holders.findLast(({ branch, holds }) => {
      const listed = entries.get(branch.query.id)?.item.branch;
      return listed && !listed.gone && !listed.merged && !listed.moved && holds === item.branch?.commit;
    });
    item.included_in = facts.includedIn = holder?.branch.query.id;
  }
}

/** Compares the work of one repository that might be merged, each with each. */
async function markConflicts(finder: ConflictFinder, all: Entry[]): Promise<Warning[]> {
  const open = all.filter(({ facts }) => facts.branch && ["ready", "look"].includes(classifyWork(facts).group));
  const compared = open.slice(0, MAX_COMPARED);
  if (compared.length < 2) return [];
  const { item, repository } = compared[0] as Entry;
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
  const ids = [...new Set([...(id ? [id] : []), ...store.listIntegrationIds(scope, limit), ...handles])];
  const listed = await listBranches(deps.branches, sources, call, ids);
  const branches = new Map(listed.branches.map((branch) => [ownerOf(branch), branch]));
  const entries = ids
    .flatMap(
      (each) =>
        (isBatchId(each)
          ? describeIntegration(store, each, branches.get(each))
          : describeTask(sources, each, branches.get(each))) ?? [],
    )
    .sort((a, b) => b.at - a.at);
  markIncluded(store, new Map(entries.map((entry) => [entry.item.id, entry])));
  const warnings = [...listed.warnings];
  for (const group of groupBy(entries, ({ item, repository }) => `${item.user} ${repository.common_dir}`).values())
    warnings.push(...(await markConflicts(deps.conflicts, group)));
  const items = entries
    .filter(({ item }) => id === undefined || item.id === id)
    .map(({ item, facts }) => ({ ...item, ...classifyWork(facts) }));
  return { items, more: id === undefined && lists.some(({ length }) => length > limit), warnings };
}

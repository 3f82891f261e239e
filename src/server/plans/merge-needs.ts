import type { Contribution, MergeOutcome } from "../../contract/internal/merge-api.js";
import { sha256OfJson } from "../../util/digest.js";
import type { ApiCall } from "../access/caller.js";
import { withTaskRepository } from "../lifecycle/task-repository.js";
import { deliveredContribution } from "../merging/contributions.js";
import type { FairSemaphore } from "../scheduler/slot-queue.js";
import type { Invocation } from "../store/records.js";
import type { Store } from "../store/store.js";
import type { TaskEvents } from "../task-events.js";
import { followUpOnNewBase } from "../tasks/follow-up-on-new-base.js";
import type { AdmissionDeps } from "../tasks/validate-and-start.js";
import { sortAfterParents } from "./task-graph.js";
import { formatTaskName, readTaskStatus, waitUntilEnded } from "./task-status.js";

export interface MergeDeps extends AdmissionDeps {
  events: TaskEvents;
  /** Limits how many tasks merge their needs at once. */
  copySlots: FairSemaphore;
}

/** `commit` is `root` with the work of a task's needs. `detail` is untrusted. */
export type MergedNeeds = { root: string; commit: string } | { problem: string; detail?: string };

interface Work {
  handle: string;
  contribution: Contribution;
}

interface Obstacle {
  work: Work;
  outcome: MergeOutcome;
  /** The work that was merged before it, and the commit that holds that. */
  before: Work[];
  onto: string;
}

/** The tasks whose work a task's own depends on, in an order that is the same for all who merge them. */
export function listNeedsInMergeOrder(store: Store, handle: string): string[] {
  const { handles = [], mergedWith = [] } = store.taskNeeds.find(handle) ?? {};
  return store.sortByAdmission([...handles, ...mergedWith]);
}

/** These tasks and all that they were built on, each after its own parents. */
function withAncestors(store: Store, handles: string[]): string[] {
  return sortAfterParents(handles, (handle) => listNeedsInMergeOrder(store, handle)).order;
}

function listWork(deps: MergeDeps, handles: string[]): Work[] {
  return handles.flatMap((handle) => {
    const contribution = deliveredContribution(deps, handle);
    return contribution ? [{ handle, contribution }] : [];
  });
}

const rootOf = (store: Store, handle: string): string =>
  store.taskNeeds.find(handle)?.root ?? store.conversations.get(handle).base;

/** Each task captured the uncommitted changes in a commit of its own, and only one under a branch is in the repository. */
function chooseRoot(deps: MergeDeps, handle: string, parents: string[]): string {
  const { root, uncommitted } = deps.store.taskNeeds.get(handle);
  const first =
    uncommitted && withAncestors(deps.store, parents).find((each) => deps.store.conversations.get(each).tip);
  return first ? rootOf(deps.store, first) : root;
}

/** A commit that holds `root`, a task's work and that of its ancestors, and nothing else, if there is one already. */
function findHead(deps: MergeDeps, handle: string, root: string): string | undefined {
  if (rootOf(deps.store, handle) !== root) return undefined;
  const base = deps.store.taskNeeds.find(handle)?.base ?? root;
  const contribution = deliveredContribution(deps, handle) ?? { base, tip: base };
  return contribution.base === base ? contribution.tip : undefined;
}

async function applyWork(
  deps: MergeDeps,
  { user, signal }: ApiCall,
  handle: string,
  onto: string,
  work: Work[],
): Promise<{ commit: string } | Obstacle> {
  const last = work.at(-1);
  if (!last) return { commit: onto };
  // Tasks with the same needs get the same commit, and so share the check of their base.
  const date = Math.floor((deps.store.invocationsOf(last.handle)[0] as Invocation).createdAt / 1000);
  const request = { user, onto, contributions: work.map(({ contribution }) => contribution), date };
  const { commit, outcomes } = await deps.copySlots.use(user, signal, () =>
    withTaskRepository({ ...deps, shutdown: signal }, handle, ({ repository }) =>
      deps.launcher("merge_contributions", { ...request, repository }, signal),
    ),
  );
  const at = outcomes.findIndex(({ status }) => status !== "applied" && status !== "empty");
  if (at < 0) return { commit };
  const merged = outcomes.slice(0, at).findLast((outcome) => outcome.status === "applied")?.commit ?? onto;
  return { work: work[at] as Work, outcome: outcomes[at] as MergeOutcome, before: work.slice(0, at), onto: merged };
}

/** Starts from the branch of one parent where it can, so that a chain needs no merge at all. */
async function mergeOnce(
  deps: MergeDeps,
  call: ApiCall,
  handle: string,
  parents: string[],
  root: string,
): Promise<{ commit: string } | Obstacle> {
  const { store } = deps;
  const latest = parents.at(-1);
  const head = latest && findHead(deps, latest, root);
  if (head && parents.length === 1) return { commit: head };
  const all = withAncestors(store, parents);
  const held = new Set(withAncestors(store, parents.slice(-1)));
  // An ancestor may have resolved a conflict after this branch was built on it. The branch then lacks the other side.
  const mayLackWork = [...held].some((each) => each !== latest && store.taskNeeds.find(each)?.mergedWith?.length);
  if (head && !mayLackWork) {
    const rest = all.filter((each) => !held.has(each));
    const merged = await applyWork(deps, call, handle, head, listWork(deps, rest));
    if ("commit" in merged) return merged;
  }
  return applyWork(deps, call, handle, root, listWork(deps, all));
}

/** Sends the conflict to the agent whose work did not apply. Gives the reason if that has not changed the work. */
async function resolveConflict(
  deps: MergeDeps,
  call: ApiCall,
  dependent: string,
  obstacle: Obstacle,
  root: string,
): Promise<string | undefined> {
  const { store } = deps;
  const { work, before, onto } = obstacle;
  const { handle, contribution } = work;
  const hasChanged = (): boolean => store.conversations.get(handle).tip !== contribution.tip;
  // Another task that needs it may have met the same conflict.
  await waitUntilEnded(deps, handle, call.signal);
  if (hasChanged()) return undefined;
  const key = `needs:${sha256OfJson(dependent, handle, contribution.tip, onto)}`;
  const madeOf = { root, handles: before.map((each) => each.handle) };
  const start = await followUpOnNewBase(deps, call, { handle, onto, reason: { type: "conflict" }, key, madeOf });
  if ("refused" in start)
    return readTaskStatus(store, handle) === "running" || hasChanged() ? undefined : start.message;
  await waitUntilEnded(deps, handle, call.signal);
  const { state, failure } = store.invocations.get(start.invocation.id);
  return hasChanged() ? undefined : `Its agent was asked to resolve that, and ended as ${failure?.kind ?? state}.`;
}

/** Merges the work of all that a task needs, directly or not. A conflict goes back to the agent that can resolve it. */
export async function mergeNeeds(deps: MergeDeps, call: ApiCall, handle: string): Promise<MergedNeeds> {
  const { store } = deps;
  for (;;) {
    const parents = listNeedsInMergeOrder(store, handle);
    const root = chooseRoot(deps, handle, parents);
    const merged = await mergeOnce(deps, call, handle, parents, root);
    if ("commit" in merged) return { root, commit: merged.commit };
    const { work, outcome } = merged;
    const name = formatTaskName(store, work.handle);
    if (outcome.status !== "conflict") return { problem: `the repository no longer has the work of ${name}.` };
    const reason = await resolveConflict(deps, call, handle, merged, root);
    if (reason === undefined) continue;
    const files = `${outcome.count} ${outcome.count === 1 ? "file" : "files"}`;
    const problem = `the work of ${name} conflicts in ${files} with the rest of what it starts from (${reason.replace(/\.$/, "")}).`;
    return { problem, detail: `These files conflict:\n${outcome.paths.join("\n")}` };
  }
}

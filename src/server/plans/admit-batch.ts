import { setImmediate as yieldEventLoop } from "node:timers/promises";
import { type BatchRequest, pickInheritedOptions } from "../../contract/public/batch.js";
import type { ApiCall } from "../access/caller.js";
import { assertNotDraining } from "../maintenance/drain.js";
import type { Batch, BatchMember, BatchTaskRequest } from "../store/records.js";
import { markStale } from "../store/stale-tasks.js";
import type { Store } from "../store/store.js";
import { hashRequest, startIdempotently } from "../tasks/idempotency.js";
import { type AdmissionDeps, prepareTaskStart, type TaskStarter } from "../tasks/validate-and-start.js";
import { shouldIntegrateAgain } from "./integration/reintegration-rules.js";
import { type BatchPlan, toBatchTaskError, withCachedLauncherCalls } from "./plan-batch.js";
import { sortAfterParents } from "./task-graph.js";
import { isPending, readTaskStatus } from "./task-status.js";

/** Node accepts one connection in each iteration of its event loop, and an idle iteration costs microseconds. */
const YIELDS_PER_START = 32;

/** Each start waits for the disk, and a hundred in a row would keep every other call waiting. */
async function yieldToOtherCalls(): Promise<void> {
  for (let turn = 0; turn < YIELDS_PER_START; turn++) await yieldEventLoop();
}

export const handlesOf = (members: { handle?: string | undefined }[]): string[] =>
  members.flatMap(({ handle }) => handle ?? []);

/** Changes whenever a member is retried or gets a follow-up from its user, but not through the batch's own follow-ups. */
export function hashBatchTaskStates(store: Store, handles: string[]): string {
  const prompts = handles.map((handle) => store.invocationsOf(handle).findLast(({ newBase }) => !newBase));
  return hashRequest(prompts.map((prompt) => `${prompt?.id} ${prompt?.delivered?.commit}`).sort());
}

/** A task whose need was started again, with a new handle, now depends on that and is stale. */
function followRetries(store: Store, members: BatchMember[]): void {
  const current = new Set(handlesOf(members));
  const isReplaced = (handle: string): boolean =>
    !current.has(handle) && ["failed", "cancelled", "forgotten"].includes(readTaskStatus(store, handle));
  for (const { handle, needs = [] } of members) {
    const known = handle === undefined ? undefined : store.taskNeeds.find(handle);
    const handles = handlesOf(needs.map((at) => members[at] as BatchMember));
    if (!handle || !known || handles.length < needs.length) continue;
    const had = new Set(known.handles);
    const cause = handles.find((need) => !had.has(need)) ?? known.mergedWith?.find(isReplaced);
    if (!cause) continue;
    store.putTaskNeeds(handle, {
      ...known,
      handles,
      mergedWith: known.mergedWith?.filter((each) => !isReplaced(each)),
    });
    markStale(store, [handle], cause);
  }
}

/** Lets the stale tasks that could not be brought up to date have another try. */
function retryStaleTasks(store: Store, handles: string[]): void {
  for (const handle of handles) {
    const stale = store.taskNeeds.find(handle)?.stale;
    if (stale?.problem === undefined) continue;
    store.taskNeeds.update(handle, { stale: { cause: stale.cause, retries: (stale.retries ?? 0) + 1 } });
  }
}

/** Whether a batch that has ended has more to do, though no task is to be started. */
function hasMoreToDo(store: Store, batch: Batch, handles: string[], request: BatchRequest): boolean {
  if (request.retry_failed && batch.state !== "completed") return true;
  if (request.integrate && (!batch.integrate || shouldIntegrateAgain(batch, request))) return true;
  const isBusy = handles.some((handle) => isPending(readTaskStatus(store, handle)));
  return isBusy || hashBatchTaskStates(store, handles) !== batch.endedOn;
}

/**
 * Stores a batch with the requests of the tasks that it has yet to start, so that a restart can finish its admission.
 * A call that only repeats an earlier one writes nothing.
 */
export function recordBatch(
  { store, layout }: AdmissionDeps,
  call: ApiCall,
  plan: BatchPlan,
  request: BatchRequest,
  integrationIsOutdated: boolean,
): void {
  const { id } = plan;
  const members = plan.tasks.map(({ key, label, handle, request: start }, index): BatchMember => {
    const needs = plan.needs[index]?.length ? plan.needs[index] : undefined;
    // Another call may have started it since it was planned.
    const found = handle ?? (start && store.findByIdempotencyKey(call.user, start.idempotency_key)?.handle);
    return { key, label, needs, handle: found };
  });
  const handles = handlesOf(members);
  const starts = handles.length < members.length;
  const before = store.batches.find(id);
  const isRunning = before?.state === "running";
  const restarts = isRunning
    ? request.retry_failed && before.cancelRequestedAt
    : before && (integrationIsOutdated || hasMoreToDo(store, before, handles, request));
  const newPass = !before || starts || Boolean(restarts);
  // Leaving an option out of a call that only waits takes nothing away.
  const kept = newPass ? undefined : before;
  const now = Date.now();
  const batch: Batch = {
    ...(kept ?? { id, user: call.user, state: "running", startedAt: now }),
    pass: (before?.pass ?? 0) + Number(newPass),
    createdAt: before?.createdAt ?? now,
    options: kept?.options ?? pickInheritedOptions(request),
    integrate: request.integrate ?? before?.integrate,
    // A flag that was forgotten must not lift a ceiling.
    tokenBudget: request.batch_token_budget ?? before?.tokenBudget,
    maxCostUsd: request.batch_max_cost_usd ?? before?.maxCostUsd,
  };
  const mayStartWork = (): boolean =>
    starts ||
    Boolean(batch.integrate || request.retry_failed) ||
    handles.some((handle) => readTaskStatus(store, handle) === "outdated");
  if (newPass && mayStartWork()) assertNotDraining(layout);
  if (hashRequest([batch, members]) === hashRequest([before, store.batchMembers.find(id)])) return;
  store.transaction(() => {
    store.batches.put(id, newPass ? { ...before, ...NOT_ENDED, ...batch } : batch);
    store.batchMembers.put(id, members);
    if (request.retry_failed) retryStaleTasks(store, handles);
    if (!starts) return followRetries(store, members);
    const requests = plan.tasks.map((task, index) => (members[index]?.handle ? null : (task.request ?? null)));
    store.batchAdmissions.put(id, requests);
  });
}

const NOT_ENDED: Partial<Batch> = {
  cancelRequestedAt: undefined,
  completedAt: undefined,
  endedOn: undefined,
  warnings: undefined,
};

/** Ends an admission, also one that was refused half-way. The members that it did not start stay without a handle. */
function closeAdmission(store: Store, id: string, members: BatchMember[]): void {
  store.transaction(() => {
    store.batchMembers.put(id, members);
    followRetries(store, members);
    store.batchAdmissions.delete(id);
  });
}

interface AdmissionOptions {
  /** By position, the tasks that this server has validated already. */
  starters?: (TaskStarter | undefined)[];
  /** Whether an error leaves the admission open, for another try. */
  willRetry(error: unknown): boolean;
}

/** Starts the tasks of a stored admission, each after those that it needs. Gives the handles of those that it started. */
export async function admitBatch(
  given: AdmissionDeps,
  call: ApiCall & { batch: string },
  { starters = [], willRetry }: AdmissionOptions,
): Promise<Set<string>> {
  const deps = { ...given, launcher: withCachedLauncherCalls(given.launcher) };
  const { store } = deps;
  const startedNow = new Set<string>();
  const requests = store.batchAdmissions.find(call.batch);
  if (!requests) return startedNow;
  const members = store.batchMembers.get(call.batch);
  const start = async (index: number, member: BatchMember, request: BatchTaskRequest): Promise<string> => {
    const needs = member.needs?.map((at) => members[at]?.handle as string);
    const invocation = await startIdempotently(deps, call.user, request, async (idempotency) => {
      const begin = starters[index] ?? (await prepareTaskStart(deps, call, request));
      const started = await begin(idempotency, needs);
      startedNow.add(started.handle);
      call.progress({ handle: started.handle, invocation_id: started.id, phase: "queued", message: "Accepted." });
      return started;
    });
    return invocation.handle;
  };
  for (const index of sortAfterParents(members.keys(), (at) => members[at]?.needs ?? []).order) {
    const [member, request] = [members[index] as BatchMember, requests[index]];
    if (!request) continue;
    await yieldToOtherCalls();
    call.signal.throwIfAborted();
    try {
      member.handle = await start(index, member, request);
    } catch (error) {
      if (call.signal.aborted || willRetry(error)) throw error;
      closeAdmission(store, call.batch, members);
      const note = handlesOf(members).length > 0 ? " The tasks before it have started; a repeat starts the rest." : "";
      throw toBatchTaskError(index, member.label, error, note);
    }
  }
  closeAdmission(store, call.batch, members);
  return startedNow;
}

import { findAgentEventReader } from "../../agents/find-agent.js";
import type { Failure } from "../../contract/errors.js";
import { writeFileDurably } from "../../util/files.js";
import type { ApiCall } from "../access/caller.js";
import { useCachedBaseChecks } from "../lifecycle/rounds/base-check-cache.js";
import { retryStep } from "../lifecycle/step-retries.js";
import { addWarnings, errorToFailure, setRunPhase, type TaskContext } from "../lifecycle/task-context-helpers.js";
import { LOCKFILE_CHANGED_WARNING } from "../projects/project-warnings.js";
import type { Store } from "../store/store.js";
import { isTemporaryError } from "./batch-context.js";
import { type MergeDeps, mergeNeeds } from "./merge-needs.js";
import { formatReportsOfNeeds, toShellComment } from "./needs-reports.js";
import { decideStartFromNeeds, formatTaskName, readTaskStatus } from "./task-status.js";
import { describeUnmetNeed, type NeedWithStatus, readNeeds } from "./update-stale-task.js";

const MAX_NAMES_IN_REASON = 3;

/** Resolves once a task has ended and is as up to date as it can be, and rejects once `signal` fires. */
export type WaitUntilTaskSettled = (handle: string, signal: AbortSignal) => Promise<void>;

interface Refusal {
  failure: Failure;
  /** Untrusted. */
  detail?: string | undefined;
}

function describeWait(store: Store, pending: Set<string>): string {
  const names = [...pending].slice(0, MAX_NAMES_IN_REASON).map((handle) => formatTaskName(store, handle));
  const more = pending.size - names.length;
  return `Waiting for ${names.join(", ")}${more > 0 ? ` and ${more} more` : ""}.`;
}

/** Resolves once all have passed or one has not. Each is read once, when it ends. */
async function waitForNeeds(task: TaskContext, settle: WaitUntilTaskSettled, needs: NeedWithStatus[]): Promise<void> {
  const { store, events, id } = task;
  const pending = new Set(needs.map(({ handle }) => handle));
  events.setWaitReason(id, () => describeWait(store, pending));
  await new Promise<void>((resolve, reject) => {
    const onEnd = (handle: string): void => {
      pending.delete(handle);
      if (pending.size === 0 || readTaskStatus(store, handle) !== "passed") resolve();
    };
    for (const { handle } of needs)
      settle(handle, task.interrupt)
        .then(() => onEnd(handle))
        .catch(reject);
  }).finally(() => events.setWaitReason(id, undefined));
}

/** Makes the merged work the task's base. Its runs have not begun, and are made again, now with the check of that base. */
function moveOntoBase(
  task: TaskContext,
  handle: string,
  { root, commit: base }: { root: string; commit: string },
): void {
  const { store, layout, id } = task;
  const { handles } = store.taskNeeds.get(handle);
  const invocation = { ...store.invocations.get(id), base, awaitsNeeds: undefined };
  const reports = formatReportsOfNeeds(task, handles);
  const isBuiltIn = invocation.strategy?.attempts.every(findAgentEventReader);
  writeFileDurably(layout.invocationFile(id, "needs"), isBuiltIn ? reports : toShellComment(reports));
  // A read-only task reviews the work that it needs.
  if (invocation.job.type === "agent" && invocation.job.readOnly && base !== root)
    invocation.job.readOnly.reviewBase ??= root;
  const runs = useCachedBaseChecks(task, invocation);
  const changedLockfile = handles
    .flatMap((need) => store.invocationsOf(need).flatMap(({ warnings }) => warnings))
    .some(({ code }) => code === LOCKFILE_CHANGED_WARNING.code);
  const localOnly = [handle, ...handles].some((each) => store.conversations.get(each).localOnly) || undefined;
  store.transaction(() => {
    for (const run of store.runsOf(id)) store.runs.delete(run.id);
    for (const run of runs) store.runs.put(run.id, run);
    store.invocations.put(id, invocation);
    store.conversations.update(handle, { base, localOnly });
    store.taskNeeds.update(handle, { root, base });
    if (changedLockfile) addWarnings(task, [LOCKFILE_CHANGED_WARNING]);
  });
}

function neverStarted(cause: string, advice: string): Failure {
  const message = `It never started, because ${cause.replace(/\.$/, "")}; ${advice}, then run the batch again with retry_failed.`;
  return { kind: "dependency_failed", message };
}

async function startOrRefuse(
  task: TaskContext,
  deps: MergeDeps,
  call: ApiCall,
  settle: WaitUntilTaskSettled,
): Promise<Refusal | undefined> {
  const { store, events, id } = task;
  const { handle } = store.invocations.get(id);
  const readState = (): string =>
    JSON.stringify(readNeeds(store, handle).map((need) => [need, store.conversations.find(need.handle)?.tip]));
  for (;;) {
    task.interrupt.throwIfAborted();
    const decision = decideStartFromNeeds(readNeeds(store, handle));
    if (decision.type === "fail")
      return { failure: neverStarted(describeUnmetNeed(store, decision.cause), "correct that task if need be") };
    if (decision.type === "wait") {
      await waitForNeeds(task, settle, decision.pending);
      continue;
    }
    const before = readState();
    events.setWaitReason(id, "Merging the work that it needs.");
    const merged = await mergeNeeds(deps, call, handle).finally(() => events.setWaitReason(id, undefined));
    if ("problem" in merged) {
      const advice = "set repair and checks on that task or let it need the task that it conflicts with";
      return { failure: neverStarted(merged.problem, merged.detail ? advice : "restore it"), detail: merged.detail };
    }
    // A need that got a follow-up meanwhile would not mark this task stale, since it has not started.
    if (readState() === before) return void moveOntoBase(task, handle, merged);
  }
}

/**
 * The first step of a task that has needs. It holds no slot and no deadline runs. Afterwards the task either has its
 * base and its runs like any other, or its runs have ended without beginning.
 */
export async function startAfterNeeds(
  task: TaskContext,
  deps: MergeDeps,
  call: ApiCall,
  settle: WaitUntilTaskSettled,
): Promise<void> {
  const { store, id } = task;
  if (store.runsOf(id).every(({ phase }) => phase === "done")) return;
  const step = (): Promise<Refusal | undefined> => startOrRefuse(task, deps, call, settle);
  const refusal = await retryStep(task, task.interrupt, step, isTemporaryError).catch((error) => {
    task.shutdown.throwIfAborted();
    return task.interrupt.aborted ? {} : { failure: errorToFailure(task, error, "repository") };
  });
  if (!refusal) return;
  store.transaction(() => {
    for (const run of store.runsOf(id)) setRunPhase(task, run, "done", refusal);
  });
}

import { rm } from "node:fs/promises";
import { setTimeout as sleep, setImmediate as yieldEventLoop } from "node:timers/promises";
import { isDaemonOrEngineUnavailable } from "../../contract/errors.js";
import type { GcResult } from "../../contract/public/maintenance-api.js";
import type { ServiceContext } from "../../service/start-service.js";
import { errorMessage } from "../../util/errors.js";
import type { KeyedMutex } from "../../util/keyed-mutex.js";
import { parseDurationMs } from "../../util/units.js";
import { recordFinalMergeStatuses } from "../branches/inspect-branches.js";
import type { DelegationLogWriter } from "../log/delegation-log-writer.js";
import type { LauncherClient } from "../rpc-clients.js";
import type { Conversation } from "../store/records.js";
import type { Store } from "../store/store.js";
import { listUnfetchedBranches } from "../transfers/mirrored-work.js";
import { garbageCollectMirrors } from "./gc-mirrors.js";
import { findReasonToKeepFiles } from "./unsaved-work.js";

const FIRST_PASS_MS = 5 * 60_000;
const INTERVAL_MS = 6 * 3_600_000;
/** A handle has no spaces, so this cannot clash with one. */
const PASS_LOCK = "one gc";

export interface GcDeps extends ServiceContext {
  store: Store;
  launcher: LauncherClient;
  locks: KeyedMutex;
  delegationLog: DelegationLogWriter;
}

interface GcOptions {
  older_than?: string | undefined;
  caches?: boolean | undefined;
  dry_run?: boolean | undefined;
}

function hasExpired(store: Store, handle: string, before: number): boolean {
  const all = store.invocationsOf(handle);
  return all.every(({ tidied, completedAt }) => tidied && completedAt !== undefined && completedAt <= before);
}

/** Only a task that has delivered has a branch to ask about. */
async function logExpiredBranches(deps: GcDeps, before: number, signal: AbortSignal): Promise<void> {
  const { store } = deps;
  const handles: string[] = [];
  for (const { handle, delivered } of store.invocationsCreatedBefore(before)) {
    if (!delivered) continue;
    await yieldEventLoop(undefined, { signal });
    if (hasExpired(store, handle, before)) handles.push(handle);
  }
  await recordFinalMergeStatuses(deps, handles, signal);
}

/** The records go last, so that the next pass finishes what a crash interrupts. */
async function remove(deps: GcDeps, { handle, user, closedAt }: Conversation, signal: AbortSignal): Promise<void> {
  const { store, layout, launcher } = deps;
  if (!closedAt) store.conversations.update(handle, { closedAt: Date.now() });
  await launcher("forget_conversation", { user, handle }, signal);
  const invocations = store.invocationsOf(handle).map(({ id }) => id);
  const runs = invocations.flatMap((id) => store.runsOf(id)).map(({ id }) => id);
  for (const dir of [...runs.map(layout.runDir), ...invocations.map(layout.invocationDir)]) {
    await rm(dir, { recursive: true, force: true });
  }
  store.transaction(() => {
    for (const id of runs) for (const table of [store.runs, store.parserStates]) table.delete(id);
    for (const id of invocations) store.invocations.delete(id);
    store.conversations.delete(handle);
    store.putTaskNeeds(handle);
  });
}

async function removeExpired(deps: GcDeps, before: number, dryRun: boolean, signal: AbortSignal): Promise<GcResult> {
  const { store, locks, launcher } = deps;
  // This comes first, so that nothing is removed while the launcher or the engine is unavailable.
  const { images } = await launcher("collect_images", { before, dry_run: dryRun }, signal);
  const result: GcResult = { dry_run: dryRun, tasks: 0, base_checks: 0, images, kept: [] };
  if (!dryRun) await logExpiredBranches(deps, before, signal);
  const removedTasks = new Set<string>();
  const visit = async (handle: string): Promise<void> => {
    if (!hasExpired(store, handle, before) || store.runningBatchesOf(handle).length > 0) return;
    const conversation = store.conversations.get(handle);
    const { user } = conversation;
    try {
      const [unfetched] = listUnfetchedBranches(store, conversation);
      const reason = unfetched
        ? `${unfetched.branch} has not been fetched or pushed, so its only copy is in a mirror.`
        : await findReasonToKeepFiles(store, launcher, conversation, signal);
      if (reason) return void result.kept.push({ handle, user, reason });
      if (!dryRun) await remove(deps, conversation, signal);
      result.tasks++;
      removedTasks.add(handle);
    } catch (error) {
      if (signal.aborted || isDaemonOrEngineUnavailable(error)) throw error;
      result.kept.push({ handle, user, reason: errorMessage(error) });
    }
  };
  for (const { id, handle } of store.invocationsCreatedBefore(before)) {
    // Each conversation is visited once, at its latest invocation.
    if (store.conversations.find(handle)?.latestInvocation !== id) continue;
    await yieldEventLoop(undefined, { signal });
    // The lock keeps a follow-up from beginning meanwhile.
    await locks.run(handle, () => visit(handle));
  }
  result.base_checks = store.expireBaseChecks(before, dryRun);
  if (!dryRun) store.expireGpuSpans(before);
  if (!dryRun) store.expireBatches(before);
  return { ...result, ...(await garbageCollectMirrors(deps, { before, dryRun, removedTasks }, signal)) };
}

/** Removes what has outlived its retention. It removes nothing from the log, and never writes to a user's repository. */
export function collectGarbage(deps: GcDeps, options: GcOptions, signal: AbortSignal): Promise<GcResult> {
  return deps.locks.run(PASS_LOCK, async () => {
    const ageMs = parseDurationMs(options.older_than ?? "") ?? deps.config.limits.retention;
    const result = await removeExpired(deps, Date.now() - ageMs, options.dry_run ?? false, signal);
    const evict = { bytes: Number.MAX_SAFE_INTEGER, dry_run: result.dry_run };
    if (options.caches) result.cache_bytes = (await deps.launcher("evict_caches", evict, signal)).bytes;
    deps.log.info({ ...result, kept: result.kept.length }, "a retention pass ended");
    return result;
  });
}

/** Collects garbage every few hours until `signal` fires. The first pass waits, so that start-up stays quick. */
export async function collectGarbagePeriodically(
  deps: GcDeps,
  signal: AbortSignal,
  firstMs = FIRST_PASS_MS,
): Promise<void> {
  for (let pauseMs = firstMs; await sleep(pauseMs, true, { signal }).catch(() => false); ) {
    pauseMs = INTERVAL_MS;
    await collectGarbage(deps, {}, signal).catch((error) => {
      if (isDaemonOrEngineUnavailable(error)) pauseMs = FIRST_PASS_MS;
      if (!signal.aborted) deps.log.warn(`a retention pass was cut short: ${errorMessage(error)}`);
    });
  }
}

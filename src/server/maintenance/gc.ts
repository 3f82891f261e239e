import { rm } from "node:fs/promises";
import { setTimeout as sleep, setImmediate as yieldEventLoop } from "node:timers/promises";
import { isUnavailable } from "../../contract/errors.js";
import type { GcResult } from "../../contract/public/maintenance-api.js";
import { messageOf } from "../../util/errors.js";
import type { KeyedMutex } from "../../util/keyed-mutex.js";
import { parseDurationMs } from "../../util/units.js";
import type { ServerContext } from "../context.js";
import type { Conversation } from "../store/records.js";
import { findReasonToKeepFiles } from "./unsaved-work.js";

const FIRST_PASS_MS = 5 * 60_000;
const INTERVAL_MS = 6 * 3_600_000;
const PAGE_SIZE = 200;
/** The space keeps it apart from every handle. */
const PASS_LOCK = "one gc";

type Context = ServerContext & { locks: KeyedMutex };

export interface GcOptions {
  older_than?: string | undefined;
  dry_run?: boolean | undefined;
}

/** Each conversation once, by its latest invocation, if that began before a moment. */
function* handlesBefore({ store }: Context, before: number): Generator<string> {
  for (let after = { createdAt: 0, id: "" }; ; ) {
    const clause = "(created_at, id) > (?, ?) AND created_at <= ? ORDER BY created_at, id LIMIT ?";
    const page = store.invocations.select(clause, after.createdAt, after.id, before, PAGE_SIZE);
    for (const invocation of page) {
      if (store.conversations.find(invocation.handle)?.latestInvocation === invocation.id) yield invocation.handle;
      after = invocation;
    }
    if (page.length < PAGE_SIZE) return;
  }
}

function hasExpired({ store }: Context, handle: string, before: number): boolean {
  const all = store.invocations.select("handle = ?", handle);
  return all.every(({ tidied, completedAt }) => tidied && completedAt !== undefined && completedAt <= before);
}

/** The records go last, so that the next pass finishes what a crash interrupts. */
async function remove(context: Context, { handle, user, closedAt }: Conversation, signal: AbortSignal): Promise<void> {
  const { store, layout, launcher } = context;
  if (!closedAt) store.conversations.update(handle, { closedAt: Date.now() });
  await launcher("forget_conversation", { user, handle }, signal);
  const invocations = store.invocations.select("handle = ?", handle).map(({ id }) => id);
  const runs = invocations.flatMap((id) => store.runsOf(id)).map(({ id }) => id);
  for (const dir of [...runs.map(layout.runDir), ...invocations.map(layout.invocationDir)]) {
    await rm(dir, { recursive: true, force: true });
  }
  store.transaction(() => {
    for (const id of runs) for (const table of [store.runs, store.tails]) table.delete(id);
    for (const id of invocations) store.invocations.delete(id);
    store.conversations.delete(handle);
  });
}

async function removeExpired(
  context: Context,
  before: number,
  dryRun: boolean,
  signal: AbortSignal,
): Promise<GcResult> {
  const { store, locks, launcher } = context;
  // First, so that nothing is begun while the launcher or the engine is away.
  const { images } = await launcher("collect_images", { before, dry_run: dryRun }, signal);
  const result: GcResult = { dry_run: dryRun, tasks: 0, base_checks: 0, images, kept: [] };
  const visit = async (handle: string): Promise<void> => {
    if (!hasExpired(context, handle, before)) return;
    const conversation = store.conversations.get(handle);
    const { user } = conversation;
    try {
      const reason = await findReasonToKeepFiles(context, conversation, signal);
      if (reason) return void result.kept.push({ handle, user, reason });
      if (!dryRun) await remove(context, conversation, signal);
      result.tasks++;
    } catch (error) {
      if (signal.aborted || isUnavailable(error)) throw error;
      result.kept.push({ handle, user, reason: messageOf(error) });
    }
  };
  for (const handle of handlesBefore(context, before)) {
    await yieldEventLoop(undefined, { signal });
    // The lock keeps a follow-up from beginning meanwhile.
    await locks.run(handle, () => visit(handle));
  }
  result.base_checks = store.expireBaseChecks(before, dryRun);
  if (!dryRun) store.expireGpuSpans(before);
  return result;
}

/** Removes what has outlived its retention. It never writes to the log's folder or to a repository. */
export function collectGarbage(context: Context, options: GcOptions, signal: AbortSignal): Promise<GcResult> {
  return context.locks.run(PASS_LOCK, async () => {
    const ageMs = parseDurationMs(options.older_than ?? "") ?? context.config.limits.retention;
    const result = await removeExpired(context, Date.now() - ageMs, options.dry_run ?? false, signal);
    context.log.info({ ...result, kept: result.kept.length }, "a retention pass ended");
    return result;
  });
}

/** Makes a pass now and then until `signal` fires, the first well after start-up. */
export async function collectGarbagePeriodically(
  context: Context,
  signal: AbortSignal,
  firstMs = FIRST_PASS_MS,
): Promise<void> {
  for (let pauseMs = firstMs; await sleep(pauseMs, true, { signal }).catch(() => false); ) {
    pauseMs = INTERVAL_MS;
    await collectGarbage(context, {}, signal).catch((error) => {
      if (isUnavailable(error)) pauseMs = FIRST_PASS_MS;
      if (!signal.aborted) context.log.warn(`a retention pass was cut short: ${messageOf(error)}`);
    });
  }
}

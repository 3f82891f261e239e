import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { type DataDirLayout, GIT_SOCKET_DIR_PREFIX } from "../../config/data-dir-layout.js";
import { isDaemonOrEngineUnavailable } from "../../contract/errors.js";
import { errorMessage } from "../../util/errors.js";
import { ensureDir, writeFileDurably } from "../../util/files.js";
import { releaseSetupResources } from "../lifecycle/phases/project-setup.js";
import type { SetupDeduplicator } from "../projects/setup-deduplicator.js";
import type { GatewayClient, LauncherClient } from "../rpc-clients.js";
import type { Store } from "../store/store.js";

const INTERVAL_MS = 30_000;
const RETRY_MS = 2000;

// Uncommitted changes are captured before their conversation is stored. A marker file on disk lets us find and remove a
// capture that a crash left behind.

export interface TaskFileCleanupDeps {
  layout: DataDirLayout;
  store: Store;
  launcher: LauncherClient;
}

/** Goes on after a failure, so that one leftover that cannot be removed does not keep the others. Throws the last one. */
async function removeEach(names: string[], remove: (name: string) => Promise<unknown>): Promise<void> {
  const errors: unknown[] = [];
  for (const name of names) await remove(name).catch((error) => errors.push(error));
  if (errors.length > 0) throw errors.at(-1);
}

const inProgress = new Set<string>();

function markersDir({ layout }: TaskFileCleanupDeps): string {
  return ensureDir(join(layout.privateDir("server"), "captures"), 0o700);
}

async function finishCapture(
  deps: TaskFileCleanupDeps,
  user: string,
  handle: string,
  signal?: AbortSignal,
): Promise<void> {
  const { store, launcher } = deps;
  if (!store.conversations.find(handle)) await launcher("forget_conversation", { user, handle }, signal);
  rmSync(join(markersDir(deps), handle), { force: true });
}

/** Runs `begin`, and removes the conversation's files unless it has been stored by then. */
export async function removeFilesUnlessStored<T>(
  deps: TaskFileCleanupDeps,
  { user, handle }: { user: string; handle: string },
  begin: () => Promise<T>,
): Promise<T> {
  writeFileDurably(join(markersDir(deps), handle), user);
  inProgress.add(handle);
  try {
    return await begin();
  } finally {
    // If this fails, `removeUnstoredTaskFiles` tries again later.
    await finishCapture(deps, user, handle).catch(() => {});
    inProgress.delete(handle);
  }
}

export async function removeUnstoredTaskFiles(deps: TaskFileCleanupDeps, signal: AbortSignal): Promise<void> {
  const dir = markersDir(deps);
  const left = readdirSync(dir).filter((name) => /^[\w-]+$/.test(name) && !inProgress.has(name));
  await removeEach(left, async (handle) =>
    finishCapture(deps, readFileSync(join(dir, handle), "utf8"), handle, signal),
  );
}

interface OrphanRemovalDeps extends TaskFileCleanupDeps {
  log: Logger;
  gateway: GatewayClient;
  setups: SetupDeduplicator;
}

// Resources are listed before the store is read. A run is stored before it gets any, so a live one is never removed.

function isOrphan({ store, setups }: OrphanRemovalDeps, id: string): boolean {
  if (setups.owns(id)) return false;
  const run = store.runs.find(id);
  return !run || run.judged === true || run.phase === "done";
}

async function removeOrphanSandboxes(deps: OrphanRemovalDeps, signal: AbortSignal): Promise<void> {
  await removeEach((await deps.launcher("list_sandboxes", {}, signal)).runs, async (run) => {
    if (!isOrphan(deps, run)) return;
    await deps.launcher("remove_sandbox", { run }, signal);
    deps.log.warn({ run }, "removed a sandbox that no run owns");
  });
}

async function releaseOrphanEnvironments(deps: OrphanRemovalDeps, signal: AbortSignal): Promise<void> {
  await removeEach((await deps.launcher("list_environment_holders", {}, signal)).runs, async (run) => {
    if (isOrphan(deps, run)) await releaseSetupResources(deps, run, signal);
  });
}

async function removeOrphanSockets(deps: OrphanRemovalDeps, signal: AbortSignal): Promise<void> {
  const { gateway, store, layout } = deps;
  for (const invocation of (await gateway("list_invocations", {}, signal)).invocations) {
    const stored = store.invocations.find(invocation);
    if (!stored || stored.tidied) await gateway("forget_invocation", { invocation }, signal);
  }
  for (const id of (await gateway("list_batches", {}, signal)).batches) {
    if (!store.batches.has(id)) await gateway("forget_batch", { id }, signal);
  }
  for (const run of (await gateway("list_proxies", {}, signal)).runs) {
    if (isOrphan(deps, run)) await gateway("close_proxy", { run }, signal);
  }
  // What is left now is in no journal, so the gateway does not know of it.
  for (const run of readdirSync(layout.socketsDir)) {
    if (run.startsWith(GIT_SOCKET_DIR_PREFIX)) continue;
    if (isOrphan(deps, run)) rmSync(layout.socketDir(run), { recursive: true, force: true });
  }
}

/**
 * Removes sandboxes, sockets, journals and captures that no stored run owns, until `signal` fires. They are left by a
 * call that outlived its caller, or by a restored database. Workspaces stay, since one may be the only copy of work.
 */
export async function removeOrphansPeriodically(deps: OrphanRemovalDeps, signal: AbortSignal): Promise<void> {
  for (let pauseMs = 0; await sleep(pauseMs, true, { signal }).catch(() => false); ) {
    const errors: unknown[] = [];
    const attempt = (remove: typeof removeOrphanSockets): Promise<unknown> =>
      remove(deps, signal).catch((error) => errors.push(error));
    await Promise.all([
      // An environment is in use until its sandbox is gone.
      attempt(removeOrphanSandboxes).then(() => attempt(releaseOrphanEnvironments)),
      attempt(removeOrphanSockets),
      attempt(removeUnstoredTaskFiles),
    ]);
    pauseMs = errors.some(isDaemonOrEngineUnavailable) ? RETRY_MS : INTERVAL_MS;
    for (const error of errors) {
      if (!signal.aborted && !isDaemonOrEngineUnavailable(error))
        deps.log.warn(`leftovers were not removed: ${errorMessage(error)}`);
    }
  }
}

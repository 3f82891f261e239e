import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { DataDirLayout } from "../../config/data-dir-layout.js";
import { ensureDir, writeFileDurably } from "../../util/files.js";
import type { LauncherClient } from "../rpc-clients.js";
import type { Store } from "../store/store.js";

// Uncommitted changes are captured before their conversation is stored. A marker file on disk lets us find and remove a
// capture that a crash left behind.

export interface CaptureDeps {
  layout: DataDirLayout;
  store: Store;
  launcher: LauncherClient;
}

const inProgress = new Set<string>();

function markersDir({ layout }: CaptureDeps): string {
  return ensureDir(join(layout.privateDir("server"), "captures"), 0o700);
}

async function finishCapture(deps: CaptureDeps, user: string, handle: string, signal?: AbortSignal): Promise<void> {
  const { store, launcher } = deps;
  if (!store.conversations.find(handle)) await launcher("forget_conversation", { user, handle }, signal);
  rmSync(join(markersDir(deps), handle), { force: true });
}

/** Runs `begin`, and removes the conversation's files unless it has been stored by then. */
export async function trackCapture<T>(
  deps: CaptureDeps,
  { user, handle }: { user: string; handle: string },
  begin: () => Promise<T>,
): Promise<T> {
  writeFileDurably(join(markersDir(deps), handle), user);
  inProgress.add(handle);
  try {
    return await begin();
  } finally {
    // If this fails, `removeAbandonedCaptures` tries again later.
    await finishCapture(deps, user, handle).catch(() => {});
    inProgress.delete(handle);
  }
}

export async function removeAbandonedCaptures(deps: CaptureDeps, signal: AbortSignal): Promise<void> {
  const dir = markersDir(deps);
  const left = readdirSync(dir).filter((name) => /^[\w-]+$/.test(name) && !inProgress.has(name));
  for (const handle of left) await finishCapture(deps, readFileSync(join(dir, handle), "utf8"), handle, signal);
}

import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { ensureDir, writeFileDurably } from "../../util/files.js";
import type { ServerContext } from "../context.js";

// A working tree is captured before its conversation is stored. A note on disk leads to one that a crash left behind.

type Context = Pick<ServerContext, "layout" | "store" | "launcher">;

const inProgress = new Set<string>();

function markersDir({ layout }: Context): string {
  return ensureDir(join(layout.privateDir("server"), "captures"), 0o700);
}

async function finishCapture(context: Context, user: string, handle: string, signal?: AbortSignal): Promise<void> {
  const { store, launcher } = context;
  if (!store.conversations.find(handle)) await launcher("forget_conversation", { user, handle }, signal);
  rmSync(join(markersDir(context), handle), { force: true });
}

/** Runs `begin`, and removes the conversation's files unless it has been stored by then. */
export async function trackCapture<T>(
  context: Context,
  { user, handle }: { user: string; handle: string },
  begin: () => Promise<T>,
): Promise<T> {
  writeFileDurably(join(markersDir(context), handle), user);
  inProgress.add(handle);
  try {
    return await begin();
  } finally {
    // What fails here is left for the sweep.
    await finishCapture(context, user, handle).catch(() => {});
    inProgress.delete(handle);
  }
}

export async function removeAbandonedCaptures(context: Context, signal: AbortSignal): Promise<void> {
  const dir = markersDir(context);
  const left = readdirSync(dir).filter((name) => /^[\w-]+$/.test(name) && !inProgress.has(name));
  for (const handle of left) await finishCapture(context, readFileSync(join(dir, handle), "utf8"), handle, signal);
}

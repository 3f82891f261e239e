import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { ensureDir, writeFileDurably } from "../../util/files.js";
import type { ServerContext } from "../context.js";

// A working tree is captured before its conversation is stored. A note on disk leads to one that a crash left behind.

type Context = Pick<ServerContext, "layout" | "store" | "launcher">;

const underWay = new Set<string>();

function notesDir({ layout }: Context): string {
  return ensureDir(join(layout.privateDir("server"), "captures"), 0o700);
}

async function settle(context: Context, user: string, handle: string, signal?: AbortSignal): Promise<void> {
  const { store, launcher } = context;
  if (!store.conversations.find(handle)) await launcher("forget_conversation", { user, handle }, signal);
  rmSync(join(notesDir(context), handle), { force: true });
}

/** Runs `begin`, and removes the conversation's files unless it has been stored by then. */
export async function whileCapturing<T>(
  context: Context,
  { user, handle }: { user: string; handle: string },
  begin: () => Promise<T>,
): Promise<T> {
  writeFileDurably(join(notesDir(context), handle), user);
  underWay.add(handle);
  try {
    return await begin();
  } finally {
    // What fails here is left for the sweep.
    await settle(context, user, handle).catch(() => {});
    underWay.delete(handle);
  }
}

export async function sweepCaptures(context: Context, signal: AbortSignal): Promise<void> {
  const dir = notesDir(context);
  const left = readdirSync(dir).filter((name) => /^[\w-]+$/.test(name) && !underWay.has(name));
  for (const handle of left) await settle(context, readFileSync(join(dir, handle), "utf8"), handle, signal);
}

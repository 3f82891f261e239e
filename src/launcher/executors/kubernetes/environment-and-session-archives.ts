import { createReadStream, createWriteStream, existsSync, renameSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { finished } from "node:stream/promises";
import type { DataDirLayout } from "../../../config/data-dir-layout.js";
import type { ConversationRef } from "../../../contract/internal/launcher-api.js";
import { ensureDir, syncInBackground } from "../../../util/files.js";
import { ConversationObjectStore } from "../../repositories/object-store.js";
import type { DownloadOptions, PodCommands } from "./pod-commands.js";

// Environments and sessions stay in data_dir as tar archives, which only a run's own pod ever unpacks.

export function environmentsDir(layout: DataDirLayout): string {
  return join(layout.privateDir("launcher"), "environments", "archives");
}

export function environmentFile(
  layout: DataDirLayout,
  id: string,
  name: "prefix.tar" | "home.tar" | "run.tar" | "saved.json",
): string {
  return join(environmentsDir(layout), id, name);
}

export function sessionsDir(layout: DataDirLayout, conversation: ConversationRef): string {
  return join(new ConversationObjectStore(layout, conversation).dir, "sessions");
}

export function sessionArchive(layout: DataDirLayout, conversation: ConversationRef, firstRun: string): string {
  return join(sessionsDir(layout, conversation), `${firstRun}.tar`);
}

/** Says whether there was such an archive. */
export async function uploadArchive(commands: PodCommands, file: string, dir: string): Promise<boolean> {
  if (!existsSync(file)) return false;
  await commands.upload(dir, createReadStream(file));
  return true;
}

/** Replaces the file only once all of the new one is on the disk. */
export async function downloadArchive(
  commands: PodCommands,
  dir: string,
  file: string,
  options: DownloadOptions,
): Promise<void> {
  ensureDir(dirname(file), 0o700);
  const partial = `${file}.partial`;
  const archive = createWriteStream(partial, { mode: 0o600, flush: true });
  try {
    await Promise.all([commands.download(dir, archive, options).then(() => archive.end()), finished(archive)]);
    renameSync(partial, file);
    await syncInBackground(dirname(file));
  } finally {
    archive.destroy();
    rmSync(partial, { force: true });
  }
}

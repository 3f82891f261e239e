import { randomUUID } from "node:crypto";
import { lchownSync, linkSync, rmSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { DataDirLayout } from "../config/data-dir-layout.js";
import { AgentboxError } from "../contract/errors.js";
import { backupLockFile } from "../service/backup-markers.js";
import { tryLock } from "../service/file-lock.js";
import { errnoCode } from "../util/errors.js";
import type { OwnerIds } from "./archive-format.js";

const LOCK_TRIES = 4;
const LOCK_RETRY_MS = 70;

/** The launcher must be able to open the file from the moment that it exists. */
function createFileOf({ uid, gid }: OwnerIds, path: string): void {
  const temporary = `${path}.${randomUUID()}`;
  writeFileSync(temporary, "", { flag: "wx", mode: 0o600 });
  try {
    lchownSync(temporary, uid, gid);
    linkSync(temporary, path);
  } catch (error) {
    if (errnoCode(error) !== "EEXIST") throw error;
  } finally {
    rmSync(temporary);
  }
}

/** Keeps the launcher from removing files, and a second backup or a restore from starting. Returns the release. */
export async function acquireBackupLock(layout: DataDirLayout, service: OwnerIds): Promise<() => void> {
  const path = backupLockFile(layout);
  // The launcher holds it for an instant when it tries one that a killed backup left.
  for (let tries = 0; tries < LOCK_TRIES; tries++, await sleep(LOCK_RETRY_MS)) {
    if (process.getuid?.() === 0) createFileOf(service, path);
    const unlock = tryLock(path);
    if (!unlock) continue;
    return () => {
      rmSync(path, { force: true });
      unlock();
    };
  }
  const sentence = `Another backup or restore of ${layout.dataDir} is running; wait for it to end.`;
  throw new AgentboxError("already_running", sentence);
}

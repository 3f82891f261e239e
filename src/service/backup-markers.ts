import { existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { DataDirLayout } from "../config/data-dir-layout.js";
import { AgentboxError } from "../contract/errors.js";
import { tryLock } from "./file-lock.js";

// How `agentbox backup` and `agentbox restore`, which work on data_dir itself, tell the three processes about it.

const POLL_MS = 500;

/** Locked while a backup runs. The backup removes it at its end, so usually there is no lock to try. */
export function backupLockFile(layout: DataDirLayout): string {
  return join(layout.dataDir, "backup.lock");
}

function isBackupRunning(layout: DataDirLayout): boolean {
  if (!existsSync(backupLockFile(layout))) return false;
  const unlock = tryLock(backupLockFile(layout));
  unlock?.();
  return !unlock;
}

/** Keeps files from being removed while a backup runs, since its copy of the database may refer to them. */
export class BackupRemovalGuard {
  readonly #layout: DataDirLayout;
  readonly #running = new Set<Promise<unknown>>();
  /** All who wait share it, since each look at the lock starts a process. */
  #pause: Promise<void> | undefined;

  constructor(layout: DataDirLayout) {
    this.#layout = layout;
  }

  async run<T>(signal: AbortSignal, remove: () => Promise<T>): Promise<T> {
    if (!this.#pause && isBackupRunning(this.#layout)) this.#pause = this.#waitForBackup();
    if (this.#pause) {
      await this.#pause;
      signal.throwIfAborted();
    }
    const removal = remove();
    this.#running.add(removal);
    return removal.finally(() => this.#running.delete(removal));
  }

  /** Resolves once the removals that have begun are over. */
  async waitUntilIdle(): Promise<void> {
    await Promise.allSettled(this.#running);
  }

  async #waitForBackup(): Promise<void> {
    try {
      do await sleep(POLL_MS, undefined, { ref: false });
      while (isBackupRunning(this.#layout));
    } finally {
      this.#pause = undefined;
    }
  }
}

/** Exists while a restore exchanges the folders of data_dir, which takes several renames. */
export function restoreMarkerFile(layout: DataDirLayout): string {
  return join(layout.dataDir, "restoring");
}

export function assertNotHalfRestored(layout: DataDirLayout): void {
  if (!existsSync(restoreMarkerFile(layout))) return;
  const sentence = `A restore into ${layout.dataDir} has not finished; wait for it, or run \`agentbox restore FILE --replace\` again.`;
  throw new AgentboxError("invalid_state", sentence);
}

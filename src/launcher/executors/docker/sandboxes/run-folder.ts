import { closeSync, existsSync, mkdirSync, openSync, rmSync } from "node:fs";
import { join } from "node:path";
import { ensureDir, syncDir } from "../../../../util/files.js";
import { createOutputFiles, writeWithMode } from "../init/output-files.js";

/**
 * What the launcher must remember of a run across its own restarts.
 * `fenced`: it may never start. `launched`: its container was made. `overdue`: the backup timer had to end it.
 */
export type RunMarker = "fenced" | "launched" | "overdue";

/** An empty file, which even a full disk usually has room for. */
export function setRunMarker(runDir: string, marker: RunMarker): void {
  mkdirSync(runDir, { recursive: true, mode: 0o700 });
  closeSync(openSync(join(runDir, marker), "a", 0o600));
  syncDir(runDir);
}

export function clearRunMarker(runDir: string, marker: RunMarker): void {
  rmSync(join(runDir, marker), { force: true });
}

export function hasRunMarker(runDir: string, marker: RunMarker): boolean {
  return existsSync(join(runDir, marker));
}

/** Writes all that the sandbox mounts from the run's folder, except the prompt. */
export function writeRunFiles(runDir: string, files: Record<string, string>): void {
  mkdirSync(runDir, { recursive: true, mode: 0o700 });
  createOutputFiles(runDir);
  for (const [path, text] of Object.entries(files)) {
    let dir = runDir;
    for (const folder of path.split("/").slice(0, -1)) dir = ensureDir(join(dir, folder), 0o755);
    writeWithMode(join(runDir, path), text, 0o644);
  }
}

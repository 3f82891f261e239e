import { closeSync, existsSync, mkdirSync, openSync, rmSync } from "node:fs";
import { join } from "node:path";
import { AgentboxError } from "../../../contract/errors.js";
import { syncDir } from "../../../util/files.js";

/**
 * What the launcher must remember of a run across its own restarts.
 * `fenced`: it may never start. `launched`: its container was started. `overdue`: init missed the deadline.
 */
type RunMarker = "fenced" | "launched" | "overdue";

/** A marker is an empty file, which even a full disk usually has space for. */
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

export function assertRunNotStopped(run: string, runDir: string): void {
  if (hasRunMarker(runDir, "fenced"))
    throw new AgentboxError("wrong_state", `Run ${run} was stopped, so it cannot start.`);
}

import {
  chmodSync,
  closeSync,
  existsSync,
  fsync,
  fsyncSync,
  mkdirSync,
  openSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { dirname } from "node:path";
import { promisify } from "node:util";

const fsyncInBackground = promisify(fsync);

/** Makes a folder with exactly this mode, whatever the umask. Missing parents are private. */
export function ensureDir(path: string, mode: number): string {
  mkdirSync(path, { recursive: true, mode: 0o700 });
  chmodSync(path, mode);
  return path;
}

/** The path itself, or else the closest folder above it that exists. */
export function nearestExistingPath(path: string): string {
  return existsSync(path) ? path : nearestExistingPath(dirname(path));
}

export function syncDir(path: string): void {
  // Windows cannot sync a folder.
  if (process.platform === "win32") return;
  const fd = openSync(path, "r");
  try {
    fsyncSync(fd);
  } finally {
    closeSync(fd);
  }
}

/** Syncs a file or a folder without blocking the event loop. */
export async function syncInBackground(path: string): Promise<void> {
  // Opening and closing are quick, and in the thread pool each would add a turn of the loop to the wait.
  const fd = openSync(path, "r");
  try {
    await fsyncInBackground(fd);
  } finally {
    closeSync(fd);
  }
}

/** A JSON file that the service itself wrote, if it is there. */
export function readJsonIfExists<T>(path: string): T | undefined {
  return existsSync(path) ? JSON.parse(readFileSync(path, "utf8")) : undefined;
}

/** Replaces a file so that a crash or a full disk leaves the old content or the new, never a part. */
export function writeFileDurably(path: string, data: string | Uint8Array, mode = 0o600): void {
  const temporary = `${path}.${process.pid}.tmp`;
  try {
    writeFileSync(temporary, data, { mode, flush: true });
    chmodSync(temporary, mode);
    renameSync(temporary, path);
  } catch (error) {
    rmSync(temporary, { force: true });
    throw error;
  }
  syncDir(dirname(path));
}

/** A file's text, or an empty string if it cannot be read. */
export function readFileOrEmpty(path: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch {
    return "";
  }
}

import {
  appendFileSync,
  chmodSync,
  type Dirent,
  lstatSync,
  readdirSync,
  readFileSync,
  renameSync,
  unlinkSync,
} from "node:fs";
import { join } from "node:path";
import { type BytePath, bytesOf, pathIn } from "../files.js";
import type { Omission, Reason } from "./left-out.js";
import type { RunDir } from "./run-dir.js";

/** Leaves room under the kernel's 4,096 for the folder that a path is checked out in. */
export const MAX_PATH_BYTES = 3072;

/** Git reads these by itself, whole, wherever it finds them. */
const RULE_FILES = [".gitignore", ".gitattributes"];

/** Gives the owner these permission bits back. Never call it on a symlink, which chmod would follow. */
export function allow(path: Buffer, bits: number): void {
  const { mode } = lstatSync(path);
  if ((mode & bits) !== bits) chmodSync(path, mode | bits);
}

/** Names as text take half the time. Node refuses that where the file system lists no types. */
function entriesIn(dir: Buffer): Dirent<string | Buffer>[] {
  try {
    return readdirSync(dir, { encoding: "latin1", withFileTypes: true });
  } catch {
    return readdirSync(dir, { encoding: "buffer", withFileTypes: true });
  }
}

function readJournal(file: string): Omission[] {
  const records = readFileSync(file, { encoding: "latin1", flag: "a+" }).matchAll(/\0(\w+) ([^\0]+)\0/g);
  return [...records].map(([, reason, path = ""]) => ({ path, reason: reason as Reason }));
}

/**
 * Makes the workspace safe for git to walk: every folder can be entered, and no `.git` is left whose config git
 * would obey, nor a FIFO that it would wait on. A removal is noted first, so that a repeat still reports it.
 */
export function sweep(run: RunDir, maxFileBytes: number): Omission[] {
  const note = (path: BytePath, reason: Reason): void => appendFileSync(run.swept, bytesOf(`\0${reason} ${path}\0`));
  const tooDeep: Omission[] = [];
  let discarded = 0;
  const folders: BytePath[] = [""];
  for (let folder = folders.pop(); folder !== undefined; folder = folders.pop()) {
    allow(pathIn(run.workspace, folder), 0o700);
    for (const entry of entriesIn(pathIn(run.workspace, folder))) {
      const name = entry.name.toString("latin1");
      const path = folder + name;
      if (path.length <= MAX_PATH_BYTES && entry.isFile() && name !== ".git" && !RULE_FILES.includes(name)) continue;
      const file = pathIn(run.workspace, path);
      if (name === ".git") {
        if (folder) note(path, "git_dir");
        // Moved away whole, since whatever is inside could make a removal fail.
        if (entry.isDirectory()) allow(file, 0o700);
        renameSync(file, join(run.scratch, `discarded-${discarded++}`));
      } else if (!entry.isFile() && !entry.isDirectory() && !entry.isSymbolicLink()) {
        // The overlay's mark for a file of set-up's that the run deleted.
        const isWhiteout = entry.isCharacterDevice() && lstatSync(file).rdev === 0;
        if (!isWhiteout) note(path, "special_file");
        unlinkSync(file);
      } else if (path.length > MAX_PATH_BYTES) {
        tooDeep.push({ path, reason: "path_too_long" });
        // Closed, so that git does not walk what was not swept.
        if (entry.isDirectory()) chmodSync(file, 0);
      } else if (entry.isDirectory()) {
        folders.push(`${path}/`);
      } else if (entry.isFile()) {
        if (lstatSync(file).size > maxFileBytes) chmodSync(file, 0);
        else allow(file, 0o400);
      }
    }
  }
  return [...readJournal(run.swept), ...tooDeep];
}

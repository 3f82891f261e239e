import { existsSync, lstatSync, lutimesSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { type BytePath, lstatIfPresent, pathIn } from "../files.js";
import type { Git } from "../git/git.js";
import { type Entry, listIndex } from "../git/objects.js";
import { runDirOf } from "./run-dir.js";
import { foldersOf } from "./view.js";

// A sandbox sees its workspace laid over the files that set-up left. Those are kept in the set-up's own run folder,
// beside the indexes of its checkout.

/** The modification time, in epoch seconds, of every file in a set-up's checkout: older than all that it builds. */
const SETUP_SOURCE_TIME = Date.UTC(2020, 0, 2) / 1000;

/** Lists the folders that belong to the environment whole, with whatever a run adds to them. */
export function ownFoldersFile(setupDir: string): string {
  return join(setupDir, "own-folders.json");
}

/** The files that a set-up's checkout had, those of submodules included. */
export async function listSetupSources(git: Git, setupDir: string): Promise<Map<BytePath, Entry>> {
  const { index, submoduleIndex } = runDirOf(setupDir);
  const indexes = await Promise.all([index, submoduleIndex].map((file) => listIndex(git.with({ index: file }))));
  return new Map(indexes.flatMap((entries) => [...entries]));
}

/**
 * Build tools compare file times. So a file that is as set-up saw it gets the time that it had then, and any other
 * is made newer than all that set-up built.
 */
export function setFileTimes(workspace: string, files: Entry[], isAsInSetup: (file: Entry) => boolean): void {
  const now = Date.now() / 1000;
  for (const file of files) {
    const path = pathIn(workspace, file.path);
    const time = isAsInSetup(file) ? SETUP_SOURCE_TIME : now;
    if (lstatSync(path).mtimeMs !== time * 1000) lutimesSync(path, time, time);
  }
}

export interface SetupFiles {
  /** Whether set-up left this file, or with a final slash this folder. */
  has(path: BytePath): boolean;
  isInOwnFolder(path: BytePath): boolean;
}

export function openSetupFiles(setupDir: string | undefined): SetupFiles {
  if (!setupDir || !existsSync(ownFoldersFile(setupDir))) return { has: () => false, isInOwnFolder: () => false };
  const { workspace } = runDirOf(setupDir);
  const own = new Set<BytePath>(JSON.parse(readFileSync(ownFoldersFile(setupDir), "utf8")));
  const isFolder = (path: BytePath): boolean | undefined => lstatIfPresent(pathIn(workspace, path))?.isDirectory();
  return {
    has: (path) => foldersOf(path).every(isFolder) && (path.endsWith("/") || isFolder(path) === false),
    isInOwnFolder: (path) => foldersOf(path).some((folder) => own.has(folder)),
  };
}

import { existsSync, lstatSync, lutimesSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { type BytePath, joinBytePath, lstatIfPresent, parentFolders } from "../fs-and-paths.js";
import type { Git } from "../git/git-runner.js";
import { type GitEntry, listIndexEntries } from "../git/plumbing-commands.js";
import { runDirPaths } from "./run-dir.js";

// A sandbox's workspace is an overlay on the files that the set-up left. Those stay in the set-up's own run folder,
// beside the indexes of its checkout.

/** The modification time, in epoch seconds, of every file in a set-up's checkout: older than all that it builds. */
const SETUP_SOURCE_TIME = Date.UTC(2020, 0, 2) / 1000;

/** This file lists the folders that belong wholly to the environment. What a run adds to them is not collected. */
export function environmentFolderListPath(setupDir: string): string {
  return join(setupDir, "own-folders.json");
}

/** The files that a set-up's checkout had, those of submodules included. */
export async function listSetupCheckoutFiles(git: Git, setupDir: string): Promise<Map<BytePath, GitEntry>> {
  const { index, submoduleIndex } = runDirPaths(setupDir);
  const indexes = await Promise.all([index, submoduleIndex].map((file) => listIndexEntries(git.with({ index: file }))));
  return new Map(indexes.flatMap((entries) => [...entries]));
}

/**
 * Build tools compare file times. So a file that is unchanged since the set-up gets the time that it had then, and any
 * other file is made newer than all that the set-up built.
 */
export function setSourceFileTimes(
  workspace: string,
  files: GitEntry[],
  isAsInSetup: (file: GitEntry) => boolean,
): void {
  const now = Date.now() / 1000;
  for (const file of files) {
    const path = joinBytePath(workspace, file.path);
    const time = isAsInSetup(file) ? SETUP_SOURCE_TIME : now;
    if (lstatSync(path).mtimeMs !== time * 1000) lutimesSync(path, time, time);
  }
}

export interface SetupFileLookup {
  /** Whether set-up left this file, or with a final slash this folder. */
  has(path: BytePath): boolean;
  isInEnvironmentFolder(path: BytePath): boolean;
}

export function loadSetupFileLookup(setupDir: string | undefined): SetupFileLookup {
  if (!setupDir || !existsSync(environmentFolderListPath(setupDir)))
    return { has: () => false, isInEnvironmentFolder: () => false };
  const { workspace } = runDirPaths(setupDir);
  const own = new Set<BytePath>(JSON.parse(readFileSync(environmentFolderListPath(setupDir), "utf8")));
  const isFolder = (path: BytePath): boolean | undefined =>
    lstatIfPresent(joinBytePath(workspace, path))?.isDirectory();
  return {
    has: (path) => parentFolders(path).every(isFolder) && (path.endsWith("/") || isFolder(path) === false),
    isInEnvironmentFolder: (path) => parentFolders(path).some((folder) => own.has(folder)),
  };
}

import * as fs from "node:fs";
import { addOwnerPermissions, type BytePath, joinBytePath, lstatIfPresent } from "../fs-and-paths.js";

// A pod cannot mount an overlay. So the set-up's files are linked into the workspace, and those that the run left alone
// are taken out again. What remains is what an overlay's upper layer would hold.

/** Links each of the set-up's files that the checkout does not cover. Gives the folders that both have. */
export function linkSetupFiles(setup: string, workspace: string, prefix: BytePath = ""): BytePath[] {
  return fs.readdirSync(joinBytePath(setup, prefix), "latin1").flatMap((name) => {
    const path = prefix + name;
    const [from, to] = [joinBytePath(setup, path), joinBytePath(workspace, path)];
    const [stats, existing] = [lstatIfPresent(from), lstatIfPresent(to)];
    if (!stats) return [];
    if (existing) {
      const isShared = existing.isDirectory() && stats.isDirectory();
      return isShared ? [path, ...linkSetupFiles(setup, workspace, `${path}/`)] : [];
    }
    if (!stats.isDirectory()) {
      fs.linkSync(from, to);
      return [];
    }
    fs.mkdirSync(to);
    linkSetupFiles(setup, workspace, `${path}/`);
    fs.chmodSync(to, stats.mode);
    fs.utimesSync(to, stats.atimeMs / 1000, stats.mtimeMs / 1000);
    return [];
  });
}

interface Linked {
  setup: string;
  workspace: string;
  sharedFolders: Set<BytePath>;
  linkedAtMs: number;
}

/** Follows no link. A run that fakes a file's time only hides it from the list of what was left out. */
export function unlinkUnchangedSetupFiles(linked: Linked, prefix: BytePath = ""): void {
  const { setup, workspace, sharedFolders, linkedAtMs } = linked;
  addOwnerPermissions(joinBytePath(workspace, prefix), 0o700);
  for (const name of fs.readdirSync(joinBytePath(setup, prefix), "latin1")) {
    const path = prefix + name;
    const file = joinBytePath(workspace, path);
    const [original, current] = [lstatIfPresent(joinBytePath(setup, path)), lstatIfPresent(file)];
    if (!original || !current) continue;
    if (original.isDirectory() && current.isDirectory()) {
      unlinkUnchangedSetupFiles(linked, `${path}/`);
      if (!sharedFolders.has(path) && fs.readdirSync(file).length === 0) fs.rmdirSync(file);
    } else if (current.ino === original.ino && current.mtimeMs < linkedAtMs) {
      fs.unlinkSync(file);
    }
  }
}

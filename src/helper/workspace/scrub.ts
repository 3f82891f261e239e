import { lstatSync, mkdirSync, readdirSync, renameSync, unlinkSync } from "node:fs";
import { join } from "node:path";
import { type BytePath, pathIn } from "../files.js";
import type { RunDir } from "./run-dir.js";
import { allow } from "./sweep.js";
import { foldersOf } from "./view.js";

/**
 * Leaves in a used workspace only what is wanted and was not touched since its checkout, which ended by writing the
 * index. Any change to a file or folder (content, mode, times, attributes, links, name) moves its ctime, which no program
 * can set back. Nothing is repaired: a touched file is removed, and a touched folder is made anew around what it keeps.
 */
export function scrub(run: RunDir, files: Set<BytePath>): void {
  const folders = new Set([...files].flatMap(foldersOf));
  const checkedOutAt = lstatSync(run.index).mtimeMs;
  let discarded = 0;
  const discard = (dir: Buffer): string => {
    const place = join(run.scratch, `scrubbed-${discarded++}`);
    allow(dir, 0o700);
    renameSync(dir, place);
    return place;
  };
  const namesIn = (dir: string | Buffer): BytePath[] => readdirSync(dir, "latin1");

  /** `from` is where the entry lies now, which is its own place unless its folder is being made anew. */
  const visit = (path: BytePath, from: Buffer): void => {
    const place = pathIn(run.workspace, path);
    const moved = !from.equals(place);
    const stats = lstatSync(from);
    const touched = stats.ctimeMs >= checkedOutAt;
    const keep = !touched && (stats.isDirectory() ? folders : files).has(path);
    if (keep && moved) renameSync(from, place);
    if (keep && stats.isDirectory()) {
      for (const name of namesIn(place)) visit(`${path}/${name}`, pathIn(run.workspace, `${path}/${name}`));
    } else if (stats.isDirectory()) {
      const old = discard(from);
      if (folders.has(path)) renew(`${path}/`, old);
    } else if (!keep) {
      unlinkSync(from);
    }
  };
  const renew = (prefix: BytePath, old: string): void => {
    mkdirSync(pathIn(run.workspace, prefix));
    for (const name of namesIn(old)) visit(prefix + name, pathIn(old, name));
  };
  renew("", discard(Buffer.from(run.workspace)));
}

import { readlinkSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { lstatIfPresent } from "../files.js";
import type { Root } from "../protocol.js";

const MAX_LINKS = 40;

export function isWithin(dir: string, path: string): boolean {
  return path === dir || path.startsWith(`${dir}/`);
}

export function isInRoots(roots: Root[], path: string): boolean {
  return roots.some((root) => isWithin(root.real, path));
}

/** A path under a root's configured name, as it is under the root's real one. */
export function underRealRoot(roots: Root[], path: string): string {
  const root = roots.find((candidate) => isWithin(candidate.path, path));
  return root ? root.real + path.slice(root.path.length) : path;
}

export function outsideSentence(subject: string, roots: Root[]): string {
  const names = roots.map((root) => root.path).join(", ");
  return `${subject} is outside repos_root (${names}); use a repository inside it, or add the folder to repos_root.`;
}

/**
 * Where a path leads. Unlike `realpath` it also answers for a link whose target is not there, as every place
 * outside the roots is in a helper.
 */
export function follow(roots: Root[], start: string): string {
  let links = 0;
  const step = (path: string): string => {
    if (path === "/") return path;
    const parent = step(dirname(path));
    const here = underRealRoot(roots, join(parent, basename(path)));
    if (!lstatIfPresent(here)?.isSymbolicLink() || ++links > MAX_LINKS) return here;
    return step(resolve(parent, readlinkSync(here)));
  };
  return step(resolve(start));
}

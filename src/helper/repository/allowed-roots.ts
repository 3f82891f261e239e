import { readlinkSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { lstatIfPresent } from "../fs-and-paths.js";
import type { AllowedFolder } from "../step-types.js";

const MAX_LINKS = 40;

export function isPathWithin(dir: string, path: string): boolean {
  return path === dir || path.startsWith(`${dir}/`);
}

export function isInAllowedRoots(roots: AllowedFolder[], path: string): boolean {
  return roots.some((root) => isPathWithin(root.real, path));
}

/** Replaces a root's configured path, at the start of `path`, with the root's real path. */
export function toRealRootPath(roots: AllowedFolder[], path: string): string {
  const root = roots.find((candidate) => isPathWithin(candidate.path, path));
  return root ? root.real + path.slice(root.path.length) : path;
}

export function outsideRootsMessage(subject: string, roots: AllowedFolder[]): string {
  const names = roots.map((root) => root.path).join(", ");
  return `${subject} is outside repos_root (${names}); use a repository inside it, or add the folder to repos_root.`;
}

/** Unlike `realpath`, this also resolves a link whose target is missing. A helper mounts nothing outside the roots. */
export function resolveSymlinks(roots: AllowedFolder[], start: string): string {
  let links = 0;
  const step = (path: string): string => {
    if (path === "/") return path;
    const parent = step(dirname(path));
    const here = toRealRootPath(roots, join(parent, basename(path)));
    if (!lstatIfPresent(here)?.isSymbolicLink() || ++links > MAX_LINKS) return here;
    return step(resolve(parent, readlinkSync(here)));
  };
  return step(resolve(start));
}

import { basename, dirname, join, resolve } from "node:path";
import { hasErrno, refusal } from "../errors.js";
import { lstatIfPresent, readPointer } from "../files.js";
import type { AllowedFolder } from "../step-types.js";
import { isInAllowedRoots, outsideRootsMessage, resolveSymlinks } from "./allowed-roots.js";

// Git's own search cannot tell "outside the roots" from "not there", so the pointers are followed here.

export interface Location {
  work_tree: string;
  git_dir: string;
  common_dir: string;
  /** The object folders that the repository borrows from, at any remove. */
  alternates: string[];
}

class Locator {
  readonly #roots: AllowedFolder[];
  readonly #shown: string;

  constructor(roots: AllowedFolder[], path: string) {
    this.#roots = roots;
    this.#shown = JSON.stringify(path);
  }

  locate(path: string): Location {
    const start = resolveSymlinks(this.#roots, path);
    if (!isInAllowedRoots(this.#roots, start))
      throw refusal(outsideRootsMessage(`The path ${this.#shown}`, this.#roots));
    const stats = lstatIfPresent(start);
    if (!stats || stats.isSymbolicLink()) throw refusal(`The path ${this.#shown} does not exist; check repo_path.`);
    if (!stats.isDirectory()) throw refusal(`The path ${this.#shown} is not a folder; name the repository's folder.`);
    for (let dir = start; isInAllowedRoots(this.#roots, dir); dir = dirname(dir)) {
      const found = this.#checkoutAt(dir) ?? (basename(dir) === ".git" ? undefined : this.#bareAt(dir));
      if (found) return found;
    }
    throw refusal(`The folder ${this.#shown} is not in a git repository; run git init and commit, or name another.`);
  }

  #checkoutAt(dir: string): Location | undefined {
    if (!lstatIfPresent(join(dir, ".git"))) return undefined;
    const dotGit = this.#inside(join(dir, ".git"));
    const pointer = readPointer(dotGit);
    if (pointer === undefined) return this.#describe(dir, dotGit);
    const found = pointer.startsWith("gitdir: ") && this.#describe(dir, this.#inside(resolve(dir, pointer.slice(8))));
    if (found) return found;
    throw refusal(`The .git file of ${this.#shown} does not lead to a git repository; try git worktree repair.`);
  }

  #bareAt(dir: string): Location | undefined {
    return lstatIfPresent(join(dir, "objects")) ? this.#describe(dir, dir) : undefined;
  }

  #describe(workTree: string, gitDir: string): Location | undefined {
    if (!lstatIfPresent(join(gitDir, "HEAD"))) return undefined;
    const commonDir = this.#inside(resolve(gitDir, readPointer(join(gitDir, "commondir")) ?? "."));
    const parts = [join(commonDir, "objects"), join(commonDir, "refs")];
    if (!parts.every((part) => lstatIfPresent(part))) return undefined;
    if (parts.some((part) => this.#inside(part) !== part)) {
      throw refusal(`The repository at ${this.#shown} keeps its objects or refs behind a symlink; use a plain clone.`);
    }
    if ([workTree, gitDir, commonDir].some((dir) => lstatIfPresent(dir)?.uid !== process.getuid?.())) {
      throw refusal(
        `The repository at ${this.#shown} belongs to someone else; use one that uid ${process.getuid?.()} owns.`,
      );
    }
    const alternates = this.#alternatesOf(join(commonDir, "objects"));
    return { work_tree: workTree, git_dir: gitDir, common_dir: commonDir, alternates };
  }

  #alternatesOf(objects: string): string[] {
    // A set's iterator also visits what is added meanwhile.
    const stores = new Set([objects]);
    for (const store of stores) {
      for (const line of readPointer(join(store, "info/alternates"))?.split("\n") ?? []) {
        if (!line || line.startsWith("#")) continue;
        const path = /^".*"$/.test(line) ? line.slice(1, -1).replace(/\\(["\\])/g, "$1") : line;
        stores.add(this.#inside(resolve(store, path)));
      }
    }
    return [...stores].slice(1);
  }

  #inside(path: string): string {
    const real = resolveSymlinks(this.#roots, path);
    if (isInAllowedRoots(this.#roots, real)) return real;
    throw refusal(outsideRootsMessage(`The git data of ${this.#shown}`, this.#roots));
  }
}

/** Finds the repository that holds a folder, and refuses one that leaves the roots or is not this user's. */
export function locate(roots: AllowedFolder[], path: string): Location {
  try {
    return new Locator(roots, path).locate(path);
  } catch (error) {
    if (!hasErrno(error, "EACCES", "EPERM")) throw error;
    const uid = process.getuid?.();
    throw refusal(
      `The path ${JSON.stringify(path)} belongs to someone else and is closed to uid ${uid}; use a repository that it owns.`,
    );
  }
}

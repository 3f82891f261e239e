import { basename, dirname, join, resolve } from "node:path";
import type { ResolvedRepository } from "../../contract/internal/launcher-api.js";
import { hasErrnoCode } from "../../util/errors.js";
import { lstatIfPresent, readSmallGitFile } from "../fs-and-paths.js";
import { repositoryRefusedError, type StepError } from "../step-error.js";
import type { AllowedFolder } from "../step-types.js";
import { isInAllowedRoots, outsideRootsMessage, resolveSymlinks } from "./allowed-roots.js";

// Git's own search cannot tell "outside the roots" from "not there", so this follows git's pointer files itself.

export interface RepositoryLocation extends Omit<ResolvedRepository, "object_format"> {
  /** The object folders that the repository borrows from, directly or through another. */
  alternates: string[];
}

class Locator {
  readonly #roots: AllowedFolder[];
  readonly #quotedPath: string;

  constructor(roots: AllowedFolder[], path: string) {
    this.#roots = roots;
    this.#quotedPath = JSON.stringify(path);
  }

  locate(path: string): RepositoryLocation {
    const start = this.#resolveInRoots(path, "The path");
    const stats = lstatIfPresent(start);
    if (!stats || stats.isSymbolicLink()) throw this.#refusal("The path", "does not exist; check repo_path.");
    if (!stats.isDirectory()) throw this.#refusal("The path", "is not a folder; name the repository's folder.");
    for (let dir = start; isInAllowedRoots(this.#roots, dir); dir = dirname(dir)) {
      const found = this.#checkoutAt(dir) ?? (basename(dir) === ".git" ? undefined : this.#bareAt(dir));
      if (found) return found;
    }
    throw this.#refusal("The folder", "is not in a git repository; run git init and commit, or name another.");
  }

  #checkoutAt(dir: string): RepositoryLocation | undefined {
    if (!lstatIfPresent(join(dir, ".git"))) return undefined;
    const dotGit = this.#resolveInRoots(join(dir, ".git"));
    const pointer = readSmallGitFile(dotGit);
    if (pointer === undefined) return this.#describe(dir, dotGit);
    const gitDir = pointer.startsWith("gitdir: ") && this.#resolveInRoots(resolve(dir, pointer.slice(8)));
    const found = gitDir && this.#describe(dir, gitDir);
    if (found) return found;
    throw this.#refusal("The .git file of", "does not lead to a git repository; try git worktree repair.");
  }

  #bareAt(dir: string): RepositoryLocation | undefined {
    return lstatIfPresent(join(dir, "objects")) ? this.#describe(dir, dir) : undefined;
  }

  #describe(workTree: string, gitDir: string): RepositoryLocation | undefined {
    if (!lstatIfPresent(join(gitDir, "HEAD"))) return undefined;
    const commonDir = this.#resolveInRoots(resolve(gitDir, readSmallGitFile(join(gitDir, "commondir")) ?? "."));
    const parts = [join(commonDir, "objects"), join(commonDir, "refs")];
    if (!parts.every((part) => lstatIfPresent(part))) return undefined;
    if (parts.some((part) => this.#resolveInRoots(part) !== part)) {
      throw this.#refusal("The repository at", "keeps its objects or refs behind a symlink; use a plain clone.");
    }
    const uid = process.getuid?.();
    if ([workTree, gitDir, commonDir].some((dir) => lstatIfPresent(dir)?.uid !== uid)) {
      throw this.#refusal("The repository at", `belongs to someone else; use one that uid ${uid} owns.`);
    }
    const alternates = this.#listAlternates(join(commonDir, "objects"));
    return { work_tree: workTree, git_dir: gitDir, common_dir: commonDir, alternates };
  }

  #listAlternates(objects: string): string[] {
    // A set's iterator also visits what is added meanwhile.
    const stores = new Set([objects]);
    for (const store of stores) {
      for (const line of readSmallGitFile(join(store, "info/alternates"))?.split("\n") ?? []) {
        if (!line || line.startsWith("#")) continue;
        const path = /^".*"$/.test(line) ? line.slice(1, -1).replace(/\\(["\\])/g, "$1") : line;
        stores.add(this.#resolveInRoots(resolve(store, path)));
      }
    }
    return [...stores].slice(1);
  }

  #resolveInRoots(path: string, subject = "The git data of"): string {
    const real = resolveSymlinks(this.#roots, path);
    if (isInAllowedRoots(this.#roots, real)) return real;
    throw repositoryRefusedError(outsideRootsMessage(`${subject} ${this.#quotedPath}`, this.#roots));
  }

  #refusal(subject: string, problem: string): StepError {
    return repositoryRefusedError(`${subject} ${this.#quotedPath} ${problem}`);
  }
}

/** Finds the repository that holds a folder, and refuses one that leaves the roots or is not this user's. */
export function locateRepository(roots: AllowedFolder[], path: string): RepositoryLocation {
  try {
    return new Locator(roots, path).locate(path);
  } catch (error) {
    if (!hasErrnoCode(error, "EACCES", "EPERM")) throw error;
    const uid = process.getuid?.();
    throw repositoryRefusedError(
      `The path ${JSON.stringify(path)} belongs to someone else and cannot be read by uid ${uid}; use a repository that it owns.`,
    );
  }
}

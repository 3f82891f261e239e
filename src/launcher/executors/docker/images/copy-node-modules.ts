import { cpSync, existsSync, mkdirSync, readFileSync, realpathSync, symlinkSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";

interface Manifest {
  name: string;
  version: string;
  dependencies?: Record<string, string>;
  optionalDependencies?: Record<string, string>;
  peerDependencies?: Record<string, string>;
}

/** An installed package, and for each name that it imports the index of the package that it gets. */
export interface InstalledPackage {
  dir: string;
  name: string;
  version: string;
  needs: Record<string, number>;
}

/** Where Node finds `name` from `dir`. */
function findPackage(name: string, dir: string): string | undefined {
  const candidate = join(dir, "node_modules", name);
  if (existsSync(join(candidate, "package.json"))) return realpathSync(candidate);
  return dirname(dir) === dir ? undefined : findPackage(name, dirname(dir));
}

/** A package, then all that it needs at run time, wherever the package manager has put them. */
export function findInstalledPackages(root: string): InstalledPackage[] {
  const dirs = [realpathSync(root)];
  const libraries: InstalledPackage[] = [];
  for (const dir of dirs) {
    const manifest: Manifest = JSON.parse(readFileSync(join(dir, "package.json"), "utf8"));
    const wanted = { ...manifest.dependencies, ...manifest.optionalDependencies, ...manifest.peerDependencies };
    const needs: InstalledPackage["needs"] = {};
    for (const name of Object.keys(wanted).sort()) {
      const found = findPackage(name, dir);
      if (found) needs[name] = dirs.includes(found) ? dirs.indexOf(found) : dirs.push(found) - 1;
    }
    libraries.push({ dir, name: manifest.name, version: manifest.version, needs });
  }
  return libraries;
}

const isNeeded = (path: string): boolean => basename(path) !== "node_modules" && !/\.(map|d\.[cm]?ts)$/.test(path);

/** Fills `root`/node_modules for the first of `libraries`. Each is copied once, and links give it what it had. */
export function copyInstalledPackages(libraries: InstalledPackage[], root: string): void {
  const homeOf = (index: number): string =>
    index === 0 ? root : join(root, "node_modules", ".store", `${index}`, "package");
  for (const [index, { dir, needs }] of libraries.entries()) {
    if (index > 0) cpSync(dir, homeOf(index), { recursive: true, dereference: true, filter: isNeeded });
    for (const [name, target] of Object.entries(needs)) {
      const link = join(homeOf(index), "node_modules", name);
      mkdirSync(dirname(link), { recursive: true });
      symlinkSync(relative(dirname(link), homeOf(target)), link);
    }
  }
}

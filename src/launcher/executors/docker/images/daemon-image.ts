import { cpSync, existsSync, mkdirSync, readFileSync, realpathSync, symlinkSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import type { Config } from "../../../../config/schema.js";
import { PACKAGE_ROOT } from "../../../../util/package-root-and-version.js";
import { type FileTextByPath, readFolderFiles, readShippedFiles } from "../../../shipped-files.js";
import { ImageClient, type LineListener } from "../engine/image-client.js";
import { ImageUsageMarks } from "../engine/image-usage-marks.js";
import { ensureImage } from "./build-images.js";
import { baseImageRecipe, localBaseImageRecipe } from "./built-in-images.js";
import { type BuildDownload, defineImage } from "./image-recipe.js";

interface Manifest {
  name: string;
  version: string;
  dependencies?: Record<string, string>;
  optionalDependencies?: Record<string, string>;
  peerDependencies?: Record<string, string>;
}

/** An installed package, and for each name that it imports the index of the package that it gets. */
interface InstalledPackage {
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
function findInstalledPackages(root: string): InstalledPackage[] {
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

/** Fills `root`/node_modules for the first of `libraries`. Each is copied once, and gets links to its dependencies. */
function copyInstalledPackages(libraries: InstalledPackage[], root: string): void {
  const targetDir = (index: number): string =>
    index === 0 ? root : join(root, "node_modules", ".store", `${index}`, "package");
  for (const [index, { dir, needs }] of libraries.entries()) {
    if (index > 0) cpSync(dir, targetDir(index), { recursive: true, dereference: true, filter: isNeeded });
    for (const [name, target] of Object.entries(needs)) {
      const link = join(targetDir(index), "node_modules", name);
      mkdirSync(dirname(link), { recursive: true });
      symlinkSync(relative(dirname(link), targetDir(target)), link);
    }
  }
}

function ownFiles(): FileTextByPath {
  const files: FileTextByPath = { "agentbox/package.json": readFileSync(join(PACKAGE_ROOT, "package.json"), "utf8") };
  for (const folder of ["bin", "dist", "images", "seccomp", "skills"]) {
    const found = readFolderFiles(join(PACKAGE_ROOT, folder), (path) => !path.endsWith(".d.ts"));
    for (const [path, text] of Object.entries(found)) files[`agentbox/${folder}/${path}`] = text;
  }
  return files;
}

/** Builds the image of this installation that compose.yaml and the Helm chart run, and gives its tag. */
export async function buildDaemonImage(config: Config | undefined, onProgress: LineListener): Promise<string> {
  const libraries = findInstalledPackages(PACKAGE_ROOT);
  const download: BuildDownload = {
    id: libraries.map(({ name, version, needs }) => [name, version, needs]),
    fetch: async (contextDir) => copyInstalledPackages(libraries, join(contextDir, "agentbox")),
  };
  const base = config ? localBaseImageRecipe(config) : baseImageRecipe();
  const parent = defineImage("libraries", readShippedFiles("libraries"), { PARENT: base }, download);
  const service = defineImage("service", { ...readShippedFiles("service"), ...ownFiles() }, { PARENT: parent });
  await ensureImage(service, new ImageClient(), onProgress, config && new ImageUsageMarks(config.data_dir));
  return service.tag;
}

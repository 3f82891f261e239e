import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { PACKAGE_ROOT } from "../util/package-root-and-version.js";

/** The text of files, by relative path. */
export type FileTextByPath = Record<string, string>;

/** Reads the files under a folder, in a stable order. A missing folder has none. */
export function readFolderFiles(dir: string, wanted: (path: string) => boolean = () => true): FileTextByPath {
  const paths = existsSync(dir) ? readdirSync(dir, { recursive: true, encoding: "utf8" }).sort() : [];
  const files = paths.filter((path) => wanted(path) && statSync(join(dir, path)).isFile());
  return Object.fromEntries(files.map((path) => [path, readFileSync(join(dir, path), "utf8")]));
}

/** Reads the files that agentbox ships in `images/<name>`. */
export function readShippedFiles(name: string): FileTextByPath {
  return readFolderFiles(join(PACKAGE_ROOT, "images", name));
}

/** They are given to each set-up sandbox instead of built into an image, so that they work with any image. */
export const SETUP_SCRIPTS = readShippedFiles("setup");

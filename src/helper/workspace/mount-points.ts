import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { listIfPresent, lstatIfPresent } from "../files.js";

/** Makes the empty folders that dependencies are mounted on. The engine would make them as root, and follow a link. */
export function makeMountPoints(workspace: string, wanted: string[], submodules: Set<string>): string[] {
  const made: string[] = [];
  for (const path of [...new Set(wanted)].sort()) {
    const names = path.split("/");
    if (names.some((name) => ["", ".", "..", ".git"].includes(name))) continue;
    const steps = names.map((_, n) => names.slice(0, n + 1).join("/"));
    if (steps.some((step) => made.includes(step)) || submodules.has(Buffer.from(path).toString("latin1"))) continue;
    // A package that this commit lacks gets no folder, but the way to one such as `.cache/go` is made.
    const makesParents = !/(^|\/)(node_modules|\.venv)$/.test(path);
    const isWay = (step: string): boolean => lstatIfPresent(join(workspace, step))?.isDirectory() ?? makesParents;
    if (!steps.slice(0, -1).every(isWay)) continue;
    const dir = join(workspace, path);
    const stats = lstatIfPresent(dir);
    if (stats && (!stats.isDirectory() || listIfPresent(dir).length > 0)) continue;
    if (!stats) mkdirSync(dir, { recursive: true });
    made.push(path);
  }
  return made;
}

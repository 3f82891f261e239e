import { mkdtempSync, readdirSync } from "node:fs";
import { join } from "node:path";
import type { ImageBuildTools } from "./image-recipe.js";
import { runHostProgram } from "./run-host-program.js";

/**
 * Fetches with the user's own npm, which knows their registry and proxy, and checks the package's integrity. Gives the
 * folder that it is unpacked in.
 */
export async function fetchNpmPackage(spec: string, { scratchDir, onLine }: ImageBuildTools): Promise<string> {
  onLine(`fetching ${spec}`);
  const dir = mkdtempSync(join(scratchDir, "npm-"));
  // --prefix, or the .npmrc of a repository that the user stands in could choose the registry and send it their keys.
  await runHostProgram("npm", [
    "pack",
    spec,
    "--ignore-scripts",
    "--loglevel=error",
    "--prefix",
    dir,
    "--pack-destination",
    dir,
  ]);
  const tarball = readdirSync(dir).find((file) => file.endsWith(".tgz"));
  if (!tarball) throw new Error(`npm gave no package for ${spec}`);
  const unpacked = mkdtempSync(join(dir, "package-"));
  await runHostProgram("tar", ["-xzf", join(dir, tarball), "--no-same-owner", "--strip-components=1", "-C", unpacked]);
  return unpacked;
}

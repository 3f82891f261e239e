import { mkdtempSync, readdirSync } from "node:fs";
import { join } from "node:path";
import type { ImageBuildDeps } from "./image-recipe.js";
import { runHostProgram } from "./run-host-program.js";

/**
 * Fetches with the user's own npm, which knows their registry and proxy, and checks the package's integrity. Gives the
 * folder that it is unpacked in.
 */
export async function fetchNpmPackage(spec: string, { scratchDir, onLine }: ImageBuildDeps): Promise<string> {
  onLine(`fetching ${spec}`);
  const dir = mkdtempSync(join(scratchDir, "npm-"));
  // Without --prefix, an .npmrc in the current folder could choose the registry and send it the user's keys.
  const folders = ["--prefix", dir, "--pack-destination", dir];
  await runHostProgram("npm", ["pack", spec, "--ignore-scripts", "--loglevel=error", ...folders]);
  const tarball = readdirSync(dir).find((file) => file.endsWith(".tgz"));
  if (!tarball) throw new Error(`npm gave no package for ${spec}`);
  const unpacked = mkdtempSync(join(dir, "package-"));
  await runHostProgram("tar", ["-xzf", join(dir, tarball), "--no-same-owner", "--strip-components=1", "-C", unpacked]);
  return unpacked;
}

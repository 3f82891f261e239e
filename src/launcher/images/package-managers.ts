import { mkdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import { fetchPackage } from "./npm-package.js";
import { layer, type Recipe, shippedFiles } from "./recipe.js";

/**
 * The makers' own packages, by their folder in the image. pnpm 10 is the last that runs on Debian's Node.js 20.
 * npm 10 is what that release comes with elsewhere; Debian's npm 9 is much slower through a proxy.
 */
const PACKAGES = {
  npm: "npm@10.9.11",
  pnpm: "pnpm@10.34.10",
  "yarn-classic": "yarn@1.22.22",
  "yarn-modern": "@yarnpkg/cli-dist@4.18.1",
};

/** Puts the package managers on PATH. Set-up's first use of `uv` or `poetry` fetches it with pip. */
export function packageManagersLayer(parent: Recipe): Recipe {
  return layer(
    "package-managers",
    shippedFiles("package-managers"),
    { PARENT: parent },
    {
      id: PACKAGES,
      fetch: async (contextDir, workshop): Promise<void> => {
        mkdirSync(join(contextDir, "lib"));
        for (const [name, spec] of Object.entries(PACKAGES)) {
          renameSync(await fetchPackage(spec, workshop), join(contextDir, "lib", name));
        }
      },
    },
  );
}

import { mkdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import { fetchPackage } from "./npm-package.js";
import { layer, type Recipe, shippedFiles } from "./recipe.js";

/** The makers' own packages, by their folder in the image. pnpm 10 is the last that runs on Debian's Node.js 20. */
const PACKAGES = { pnpm: "pnpm@10.34.10", "yarn-classic": "yarn@1.22.22", "yarn-modern": "@yarnpkg/cli-dist@4.18.1" };

/** Puts `pnpm`, `yarn` and `uv` on PATH. Set-up's first use of `uv` fetches it with pip. */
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

import { mkdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import { IMAGE_PACKAGE_MANAGERS } from "../../ecosystems/toolchain-versions.js";
import { fetchPackage } from "./npm-package.js";
import { layer, type Recipe, shippedFiles } from "./recipe.js";

/** The makers' own packages, by their folder in the image. Debian's own npm is much slower through a proxy. */
const PACKAGES = {
  npm: `npm@${IMAGE_PACKAGE_MANAGERS.npm}`,
  pnpm: `pnpm@${IMAGE_PACKAGE_MANAGERS.pnpm}`,
  "yarn-classic": `yarn@${IMAGE_PACKAGE_MANAGERS.yarn}`,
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

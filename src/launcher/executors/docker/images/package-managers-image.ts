import { mkdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import { IMAGE_PACKAGE_MANAGERS } from "../../../../ecosystems/toolchain-versions.js";
import { fetchNpmPackage } from "./fetch-npm-package.js";
import { defineImage, type ImageRecipe, readShippedFiles } from "./image-recipe.js";

/** The makers' own packages, by their folder in the image. Debian's own npm is much slower through a proxy. */
const PACKAGES = {
  npm: `npm@${IMAGE_PACKAGE_MANAGERS.npm}`,
  pnpm: `pnpm@${IMAGE_PACKAGE_MANAGERS.pnpm}`,
  "yarn-classic": `yarn@${IMAGE_PACKAGE_MANAGERS.yarn}`,
  "yarn-modern": "@yarnpkg/cli-dist@4.18.1",
};

/** Puts the package managers on PATH. Set-up's first use of `uv` or `poetry` fetches it with pip. */
export function packageManagersImageRecipe(parent: ImageRecipe): ImageRecipe {
  return defineImage(
    "package-managers",
    readShippedFiles("package-managers"),
    { PARENT: parent },
    {
      id: PACKAGES,
      fetch: async (contextDir, tools): Promise<void> => {
        mkdirSync(join(contextDir, "lib"));
        for (const [name, spec] of Object.entries(PACKAGES)) {
          renameSync(await fetchNpmPackage(spec, tools), join(contextDir, "lib", name));
        }
      },
    },
  );
}

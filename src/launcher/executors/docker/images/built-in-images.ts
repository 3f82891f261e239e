import { mkdirSync, readFileSync, renameSync } from "node:fs";
import { join } from "node:path";
import type { Config } from "../../../../config/schema.js";
import { IMAGE_PACKAGE_MANAGERS } from "../../../../ecosystems/tool-versions.js";
import { PACKAGE_ROOT } from "../../../../util/package-root-and-version.js";
import { readShippedFiles } from "../../../shipped-files.js";
import { agentPackageDownload, PACKAGED_AGENTS } from "./agent-packages.js";
import { debianImageRecipe } from "./debian-image.js";
import { fetchNpmPackage } from "./fetch-npm-package.js";
import { type BuildDownload, defineImage, type ImageRecipe } from "./image-recipe.js";
import { pinnedImageRecipe } from "./image-registry.js";
import { nodeImageRecipe } from "./node-image.js";
import { requirePinnedImageName } from "./pinned-images.js";

/** The makers' own packages, by their folder in the image. */
const PACKAGES = {
  npm: `npm@${IMAGE_PACKAGE_MANAGERS.npm}`,
  pnpm: `pnpm@${IMAGE_PACKAGE_MANAGERS.pnpm}`,
  "yarn-classic": `yarn@${IMAGE_PACKAGE_MANAGERS.yarn}`,
  "yarn-modern": "@yarnpkg/cli-dist@4.18.1",
};

/** `uv` and `poetry` are not among them: set-up's first use of either fetches it with pip. */
const PACKAGE_MANAGERS: BuildDownload = {
  id: PACKAGES,
  fetch: async (contextDir, tools) => {
    mkdirSync(join(contextDir, "lib"));
    for (const [name, spec] of Object.entries(PACKAGES)) {
      renameSync(await fetchNpmPackage(spec, tools), join(contextDir, "lib", name));
    }
  },
};

export type BuiltInImageName = "sandbox" | "helper";

export function baseImageRecipe(config?: Config): ImageRecipe {
  const debian = debianImageRecipe();
  return defineImage("base", readShippedFiles("base"), { PARENT: debian, NODE: nodeImageRecipe(debian, config) });
}

/** The two images that containers run. The large layers are lowest, so a change to our own code rebuilds none of them. */
export function builtInImageRecipes(config: Config | undefined): Record<BuiltInImageName, ImageRecipe> {
  const base = baseImageRecipe(config);
  const init = defineImage("init", readShippedFiles("init"), { PARENT: base });
  const agents = PACKAGED_AGENTS.reduce(
    (parent, name) =>
      defineImage(name, readShippedFiles("agent"), { PARENT: parent }, agentPackageDownload(config, name)),
    base,
  );
  const managersFiles = readShippedFiles("package-managers");
  const managers = defineImage("package-managers", managersFiles, { PARENT: agents }, PACKAGE_MANAGERS);
  const helperBundle = readFileSync(join(PACKAGE_ROOT, "dist", "helper", "bundle.cjs"), "utf8");
  return {
    sandbox: defineImage("sandbox", readShippedFiles("sandbox"), { PARENT: managers, INIT: init }),
    helper: defineImage("helper", { ...readShippedFiles("helper"), "main.js": helperBundle }, { PARENT: init }),
  };
}

/** The images that this version of agentbox runs under this config: built here, or pulled from `image_registry`. */
export function requiredImageRecipes(config: Config | undefined): Record<BuiltInImageName, ImageRecipe> {
  const built = builtInImageRecipes(config);
  if (!config?.image_registry) return built;
  const pulled = ({ name, tag }: ImageRecipe): ImageRecipe =>
    pinnedImageRecipe(name, requirePinnedImageName(config, tag));
  return { sandbox: pulled(built.sandbox), helper: pulled(built.helper) };
}

/** Their names, whether or not the engine has them. */
export function requiredImageTags(config: Config | undefined): Record<BuiltInImageName, string> {
  const { sandbox, helper } = requiredImageRecipes(config);
  return { sandbox: sandbox.tag, helper: helper.tag };
}

/** What a host builds its own images on. With a registry that is the helper image, since the base is not pushed. */
export function localBaseImageRecipe(config: Config): ImageRecipe {
  return config.image_registry ? requiredImageRecipes(config).helper : baseImageRecipe(config);
}

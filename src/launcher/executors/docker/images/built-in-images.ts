import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Config } from "../../../../config/schema.js";
import { PACKAGE_ROOT } from "../../../../util/version.js";
import { agentPackageDownload, PACKAGED_AGENTS } from "./agent-packages.js";
import { debianImageRecipe } from "./debian-image.js";
import { defineImage, type FileContents, type ImageRecipe, readShippedFiles } from "./image-recipe.js";
import { packageManagersImageRecipe } from "./package-managers-image.js";

export type ImageName = "sandbox" | "helper";

function helperFiles(): FileContents {
  const bundle = readFileSync(join(PACKAGE_ROOT, "dist", "helper", "bundle.cjs"), "utf8");
  return { ...readShippedFiles("helper"), "main.js": bundle };
}

export function baseImageRecipe(): ImageRecipe {
  return defineImage("base", readShippedFiles("base"), { PARENT: debianImageRecipe() });
}

/** The two images that containers run. The large layers lie lowest, so a change to our own code copies none again. */
export function builtInImageRecipes(config: Config | undefined): Record<ImageName, ImageRecipe> {
  const base = baseImageRecipe();
  const init = defineImage("init", readShippedFiles("init"), { PARENT: base });
  const agents = PACKAGED_AGENTS.reduce(
    (parent, name) =>
      defineImage(name, readShippedFiles("agent"), { PARENT: parent }, agentPackageDownload(config, name)),
    base,
  );
  return {
    sandbox: defineImage("sandbox", readShippedFiles("sandbox"), {
      PARENT: packageManagersImageRecipe(agents),
      INIT: init,
    }),
    helper: defineImage("helper", helperFiles(), { PARENT: init }),
  };
}

/** The tags that this version of agentbox needs under this config, built or not. */
export function imageTags(config: Config | undefined): Record<ImageName, string> {
  const { sandbox, helper } = builtInImageRecipes(config);
  return { sandbox: sandbox.tag, helper: helper.tag };
}

import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Config } from "../../config/schema.js";
import { PACKAGE_ROOT } from "../../util/version.js";
import { agentDownload, PACKAGED_AGENTS } from "./agent-packages.js";
import { debianRecipe } from "./debian.js";
import { packageManagersLayer } from "./package-managers.js";
import { type Files, layer, type Recipe, shippedFiles } from "./recipe.js";

export type ImageName = "sandbox" | "helper";

function helperFiles(): Files {
  const bundle = readFileSync(join(PACKAGE_ROOT, "dist", "helper", "bundle.cjs"), "utf8");
  return { ...shippedFiles("helper"), "main.js": bundle };
}

export function baseRecipe(): Recipe {
  return layer("base", shippedFiles("base"), { PARENT: debianRecipe() });
}

/** The two images that containers run. The large layers lie lowest, so a change to our own code copies none again. */
export function imageRecipes(config: Config | undefined): Record<ImageName, Recipe> {
  const base = baseRecipe();
  const init = layer("init", shippedFiles("init"), { PARENT: base });
  const agents = PACKAGED_AGENTS.reduce(
    (parent, name) => layer(name, shippedFiles("agent"), { PARENT: parent }, agentDownload(config, name)),
    base,
  );
  return {
    sandbox: layer("sandbox", shippedFiles("sandbox"), { PARENT: packageManagersLayer(agents), INIT: init }),
    helper: layer("helper", helperFiles(), { PARENT: init }),
  };
}

/** The tags that this version of agentbox needs under this config, built or not. */
export function imageTags(config: Config | undefined): Record<ImageName, string> {
  const { sandbox, helper } = imageRecipes(config);
  return { sandbox: sandbox.tag, helper: helper.tag };
}

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { PACKAGE_ROOT } from "../../../../util/version.js";
import { ImageClient, type LineListener } from "../engine/image-client.js";
import { ImageUsageMarks } from "../engine/image-usage-marks.js";
import { ensureImage } from "./build-images.js";
import { baseImageRecipe } from "./built-in-images.js";
import { copyInstalledPackages, findInstalledPackages } from "./copy-node-modules.js";
import { defineImage, type FileContents, readFiles, readShippedFiles } from "./image-recipe.js";

function ownFiles(): FileContents {
  const files: FileContents = { "agentbox/package.json": readFileSync(join(PACKAGE_ROOT, "package.json"), "utf8") };
  for (const folder of ["bin", "dist", "images", "seccomp", "skills"]) {
    const found = readFiles(join(PACKAGE_ROOT, folder), (path) => !path.endsWith(".d.ts"));
    for (const [path, text] of Object.entries(found)) files[`agentbox/${folder}/${path}`] = text;
  }
  return files;
}

/** Makes an image of this very installation, which takes no registry of any kind, and gives its tag. */
export async function buildComposeImage(dataDir: string, onProgress: LineListener): Promise<string> {
  const libraries = findInstalledPackages(PACKAGE_ROOT);
  const parent = defineImage(
    "libraries",
    readShippedFiles("libraries"),
    { PARENT: baseImageRecipe() },
    {
      id: libraries.map(({ name, version, needs }) => [name, version, needs]),
      fetch: (contextDir) => Promise.resolve(copyInstalledPackages(libraries, join(contextDir, "agentbox"))),
    },
  );
  const service = defineImage("service", { ...readShippedFiles("service"), ...ownFiles() }, { PARENT: parent });
  await ensureImage(service, new ImageClient(), onProgress, new ImageUsageMarks(dataDir));
  return service.tag;
}

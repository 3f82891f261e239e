import { readFileSync } from "node:fs";
import { join } from "node:path";
import { PACKAGE_ROOT } from "../../util/version.js";
import { ImageMarks } from "../docker/image-marks.js";
import { ImageStore, type OnLine } from "../docker/image-store.js";
import { ensureImage } from "./build.js";
import { baseRecipe } from "./catalogue.js";
import { copyLibraries, findLibraries } from "./libraries.js";
import { type Files, layer, readFiles, shippedFiles } from "./recipe.js";

function ownFiles(): Files {
  const files: Files = { "agentbox/package.json": readFileSync(join(PACKAGE_ROOT, "package.json"), "utf8") };
  for (const folder of ["bin", "dist", "images", "seccomp", "skills"]) {
    const found = readFiles(join(PACKAGE_ROOT, folder), (path) => !path.endsWith(".d.ts"));
    for (const [path, text] of Object.entries(found)) files[`agentbox/${folder}/${path}`] = text;
  }
  return files;
}

/** Makes an image of this very installation, which takes no registry of any kind, and gives its tag. */
export async function buildServiceImage(dataDir: string, onProgress: OnLine): Promise<string> {
  const libraries = findLibraries(PACKAGE_ROOT);
  const parent = layer(
    "libraries",
    shippedFiles("libraries"),
    { PARENT: baseRecipe() },
    {
      id: libraries.map(({ name, version, needs }) => [name, version, needs]),
      fetch: (contextDir) => Promise.resolve(copyLibraries(libraries, join(contextDir, "agentbox"))),
    },
  );
  const service = layer("service", { ...shippedFiles("service"), ...ownFiles() }, { PARENT: parent });
  await ensureImage(service, new ImageStore(), onProgress, new ImageMarks(dataDir));
  return service.tag;
}

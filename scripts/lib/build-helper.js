// Bundles the helper's steps into the one file that its image holds.
import { build } from "esbuild";

export async function buildHelper() {
  await build({
    entryPoints: ["src/helper/main.ts"],
    outfile: "dist/helper/bundle.cjs",
    bundle: true,
    platform: "node",
    format: "cjs",
    target: "node20",
    // The bundle names its sources, and the image's tag must not depend on where a linked node_modules points.
    preserveSymlinks: true,
  });
}

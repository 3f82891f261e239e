// Makes the helper's steps one CommonJS file, which is what Node can build a heap snapshot from.
import { build } from "esbuild";

export async function buildHelper() {
  await build({
    entryPoints: ["src/helper/main.ts"],
    outfile: "dist/helper/bundle.cjs",
    bundle: true,
    platform: "node",
    format: "cjs",
    target: "node20",
  });
}

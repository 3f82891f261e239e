// Makes dist/cli/dispatch.cjs: the `dispatch` verbs as one file. Scripts call them in loops, and loading their thirty ES
// modules takes Node twice as long as it takes to start.
import { build } from "esbuild";

export async function buildDispatch() {
  await build({
    entryPoints: ["dist/cli/main.js"],
    // As deep in the package as contract/version.js, which finds the package's root from its own place.
    outfile: "dist/cli/dispatch.cjs",
    define: { "import.meta.url": "bundleUrl" },
    banner: { js: '"use strict";\nconst bundleUrl = require("node:url").pathToFileURL(__filename).href;' },
    bundle: true,
    platform: "node",
    packages: "external",
    // The other commands are never run from here.
    external: ["./commands/*", "./small-heap.js"],
  });
}

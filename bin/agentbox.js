#!/usr/bin/env node
// CommonJS (see package.json beside it), so that `dispatch` need not start Node's loader of ES modules.
const argv = process.argv.slice(2);
const command = argv.find((word, at) => !word.startsWith("-") && argv[at - 1] !== "--config");

async function load() {
  return command === "dispatch" ? require("../dist/cli/dispatch.cjs") : import("../dist/cli/main.js");
}

load().then(
  ({ main }) => main(argv),
  (error) => {
    if (!/^(ERR_)?MODULE_NOT_FOUND$/.test(error.code)) throw error;
    console.error("agentbox is not built yet; run `npm ci && npm run build` in its folder.");
    process.exit(69);
  },
);

#!/usr/bin/env node
const { main } = await import("../dist/cli/main.js").catch((error) => {
  if (error.code !== "ERR_MODULE_NOT_FOUND") throw error;
  console.error("agentbox is not built yet; run `npm ci && npm run build` in its folder.");
  process.exit(69);
});
await main(process.argv.slice(2));

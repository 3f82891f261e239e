#!/usr/bin/env node
const entry = new URL("../dist/cli/main.js", import.meta.url);

const { main } = await import(entry.href).catch((error) => {
  if (error.code !== "ERR_MODULE_NOT_FOUND") throw error;
  console.error("agentbox is not built yet; run `npm ci && npm run build` in its folder.");
  process.exit(69);
});
await main(process.argv.slice(2));

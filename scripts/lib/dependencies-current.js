// Exits with 0 if node_modules holds what the lockfile names. File times would say "stale" after every checkout.
import { existsSync, readFileSync } from "node:fs";

const read = (path) => JSON.parse(readFileSync(path, "utf8"));

function isInstalled([path, { version, optional }]) {
  if (path === "") return true;
  const manifest = `${path}/package.json`;
  // Optional packages are mostly other platforms' binaries.
  return existsSync(manifest) ? read(manifest).version === version : optional;
}

// npm writes this file last, so an interrupted install lacks it.
const finished = existsSync("node_modules/.package-lock.json");
process.exit(finished && Object.entries(read("package-lock.json").packages).every(isInstalled) ? 0 : 1);

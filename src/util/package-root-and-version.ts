import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

/** The folder that holds package.json, `images/` and `seccomp/`. */
export const PACKAGE_ROOT = fileURLToPath(new URL("../..", import.meta.url));

export const VERSION: string = JSON.parse(readFileSync(`${PACKAGE_ROOT}package.json`, "utf8")).version;

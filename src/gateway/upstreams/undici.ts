import { createRequire } from "node:module";
import type * as Undici from "undici";

const require = createRequire(import.meta.url);

/** Loaded on first use: a gateway that has called no model yet does without its megabytes. */
export const undici = (): typeof Undici => require("undici");

export const request: typeof Undici.request = (url, options) => undici().request(url, options);

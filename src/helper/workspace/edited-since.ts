import { lstatSync, readdirSync } from "node:fs";
import type { StepFunction } from "../step-types.js";

/** Even `git status` rewrites these, so they do not count. */
const GIT_INDEX = /\/\.git(\/index)?$/;

/** Whether anything under a folder changed after `since`. Folders count too, since moved-in files keep their times. */
export const checkEditedSince: StepFunction<"edited"> = async ({ dir, since }) => {
  const pending = [dir];
  for (let path = pending.pop(); path !== undefined; path = pending.pop()) {
    const bytes = Buffer.from(path, "latin1");
    const stats = lstatSync(bytes, { throwIfNoEntry: false });
    if (!stats) continue;
    if (stats.ctimeMs > since && !GIT_INDEX.test(path)) return { edited: true };
    if (stats.isDirectory()) for (const name of readdirSync(bytes, "latin1")) pending.push(`${path}/${name}`);
  }
  return { edited: false };
};

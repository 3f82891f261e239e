import { lstatSync, readdirSync } from "node:fs";
import type { StepRequest, StepResult } from "../step-types.js";

/** Merely looking, as `git status` does, rewrites these. */
const GIT_INDEX = /\/\.git(\/index)?$/;

/** Whether anything under a folder changed after a moment. Folders count: the files of one that was moved in look old. */
export async function edited({ dir, since }: StepRequest<"edited">): Promise<StepResult<"edited">> {
  const pending = [dir];
  for (let path = pending.pop(); path !== undefined; path = pending.pop()) {
    const bytes = Buffer.from(path, "latin1");
    const stats = lstatSync(bytes, { throwIfNoEntry: false });
    if (!stats) continue;
    if (stats.ctimeMs > since && !GIT_INDEX.test(path)) return { edited: true };
    if (stats.isDirectory()) for (const name of readdirSync(bytes, "latin1")) pending.push(`${path}/${name}`);
  }
  return { edited: false };
}

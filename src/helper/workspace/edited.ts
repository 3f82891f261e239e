import { lstatSync, readdirSync } from "node:fs";
import type { StepRequest, StepResult } from "../protocol.js";

/** Merely looking, as `git status` does, rewrites it. */
const GIT_INDEX = "/.git/index";

/** Whether any file under a folder was written, made or moved there after a moment. */
export async function edited({ dir, since }: StepRequest<"edited">): Promise<StepResult<"edited">> {
  const pending = [dir];
  for (let path = pending.pop(); path !== undefined; path = pending.pop()) {
    const bytes = Buffer.from(path, "latin1");
    const stats = lstatSync(bytes, { throwIfNoEntry: false });
    if (!stats) continue;
    if (stats.isDirectory()) for (const name of readdirSync(bytes, "latin1")) pending.push(`${path}/${name}`);
    else if (stats.ctimeMs > since && !path.endsWith(GIT_INDEX)) return { edited: true };
  }
  return { edited: false };
}

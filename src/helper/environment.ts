import { existsSync, lstatSync, readdirSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { StepError } from "./errors.js";
import { attempt, run } from "./program.js";
import type { StepRequest, StepResult } from "./protocol.js";

/** Each is a mount in every sandbox. */
const MAX_FOLDERS = 256;

/** The engine follows a link in an overlay's path on the host, so only a real folder may become a layer. */
function isRealFolder(path: string): boolean {
  return existsSync(path) && realpathSync(path) === path && lstatSync(path).isDirectory();
}

async function dependencyFolders(workspace: string, named: string[]): Promise<string[]> {
  const usual = ["-type", "d", "(", "-name", "node_modules", "-o", "-name", ".venv", ")", "-prune", "-printf", "%P\\0"];
  const { stdout } = await attempt(["find", ".", "-name", ".git", "-prune", "-o", ...usual], { cwd: workspace });
  const found = [...new Set([...stdout.toString().split("\0").slice(0, -1), ...named])]
    .filter((folder) => /^\P{Cc}{1,400}$/u.test(folder) && isRealFolder(join(workspace, folder)))
    .filter((folder) => readdirSync(join(workspace, folder)).length > 0);
  return found.filter((folder) => !found.some((outer) => folder.startsWith(`${outer}/`))).sort();
}

export async function weigh({ dir }: StepRequest<"weigh">): Promise<StepResult<"weigh">> {
  // It fails whenever a file goes away under it, and has still counted the rest.
  const { stdout } = await attempt(["du", "-s", "--block-size=1", dir], {});
  return { bytes: Number.parseInt(stdout.toString(), 10) || 0 };
}

/** Copies the dependency folders that a set-up left into an empty folder, each under its position in the answer. */
export async function harvest({ workspace, named, into }: StepRequest<"harvest">): Promise<StepResult<"harvest">> {
  const folders = await dependencyFolders(workspace, named);
  if (folders.length > MAX_FOLDERS) {
    const sentence = `The set-up left ${folders.length} dependency folders, over the limit of ${MAX_FOLDERS}; have it install fewer packages.`;
    throw new StepError("setup_failed", sentence);
  }
  for (const [n, folder] of folders.entries()) {
    await run(["cp", "-a", "-T", "--", join(workspace, folder), join(into, `${n}`)], { writesTo: [into] });
  }
  // The record that says it is whole must not reach the disk before it does.
  await run(["sync", "--file-system", into], {});
  return { folders, ...(await weigh({ dir: into })) };
}

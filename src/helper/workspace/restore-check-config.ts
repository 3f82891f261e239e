import type { BytePath } from "../fs-and-paths.js";
import type { Git } from "../git/git-runner.js";
import { type GitEntry, setIndexEntries } from "../git/plumbing-commands.js";
import { listTreeChanges } from "../git/tree-changes.js";
import { findCheckConfigChanges } from "../review/check-config/find-check-config-changes.js";

/** Undoes the changes since `since` that decide what the check command runs. `git`'s index must hold `tree`. */
export async function restoreCheckConfig(
  git: Git,
  since: string,
  tree: string,
  command: string,
): Promise<{ tree: string; restored: BytePath[] }> {
  const entries: GitEntry[] = [];
  for (const { before, after, undo } of await findCheckConfigChanges(git, since, tree, command)) {
    if (undo === "restore") entries.push(before);
    else if (undo !== "flag")
      entries.push({ ...after, id: await git.text(["hash-object", "-w", "--stdin"], undo.text) });
  }
  if (entries.length === 0) return { tree, restored: [] };
  await setIndexEntries(git, entries);
  const result = await git.text(["write-tree", "--missing-ok"]);
  return { tree: result, restored: (await listTreeChanges(git, tree, result)).map(({ after }) => after.path) };
}

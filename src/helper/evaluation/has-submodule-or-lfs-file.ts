import type { Git } from "../git/git-runner.js";
import { readLfsPointers } from "../git/lfs-pointers.js";
import { GITLINK_MODE, type GitEntry } from "../git/plumbing-commands.js";
import { ABSENT_FILE_MODE } from "../git/tree-changes.js";

/** Whether any is a submodule or an LFS file. A check has such content only for the commit that its task began on. */
export async function hasSubmoduleOrLfsFile(git: Git, entries: GitEntry[]): Promise<boolean> {
  const present = entries.filter(({ mode }) => mode !== ABSENT_FILE_MODE);
  return present.some(({ mode }) => mode === GITLINK_MODE) || (await readLfsPointers(git, present)).size > 0;
}

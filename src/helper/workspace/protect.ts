import type { Warning } from "../../contract/public/results.js";
import { type BytePath, bytesOf } from "../files.js";
import { ABSENT_MODE, listChanges, SYMLINK_MODE } from "../git/changes.js";
import type { Git } from "../git/git.js";
import { type Entry, GITLINK_MODE, listTree, setEntries } from "../git/objects.js";
import { compileGlob } from "./glob.js";

const MAX_NAMED_GLOBS = 5;

export interface Protected {
  tree: string;
  restored: BytePath[];
  warnings: Warning[];
}

/** A link or a submodule counts as a folder, since it can stand in for one. */
function nameOf({ path, mode }: Entry): string {
  return bytesOf(path).toString() + ([SYMLINK_MODE, GITLINK_MODE].includes(mode) ? "/" : "");
}

function unmatchedWarnings(globs: string[]): Warning[] {
  if (globs.length === 0) return [];
  const named = globs.slice(0, MAX_NAMED_GLOBS).map((glob) => JSON.stringify(glob));
  const more = globs.length > named.length ? ` and ${globs.length - named.length} more` : "";
  const message = `No file that the task began with matches protect's ${named.join(", ")}${more}; check the spelling.`;
  return [{ code: "protect_unmatched", message }];
}

/**
 * Makes what the globs match as it is in `since`. `git`'s index must hold `tree`. Only trees are compared, so
 * attributes and ignore rules have no say.
 */
export async function restoreProtected(git: Git, since: string, tree: string, globs: string[]): Promise<Protected> {
  if (globs.length === 0) return { tree, restored: [], warnings: [] };
  const matchers = globs.map(compileGlob);
  const isProtected = (entry: Entry): boolean =>
    entry.mode !== ABSENT_MODE && matchers.some((matches) => matches(nameOf(entry)));
  const [original, changes] = await Promise.all([listTree(git, since), listChanges(git, since, tree)]);
  const names = original.map(nameOf);
  const warnings = unmatchedWarnings(globs.filter((_, n) => !names.some((name) => matchers[n]?.(name))));

  const undone = changes.filter(({ before, after }) => isProtected(before) || isProtected(after));
  if (undone.length === 0) return { tree, restored: [], warnings };
  // Git drops whatever is in an entry's way, such as a file where its folder was.
  await setEntries(
    git,
    undone.map(({ before }) => before),
  );
  const result = await git.text(["write-tree", "--missing-ok"]);
  const restored = (await listChanges(git, tree, result)).map(({ after }) => after.path);
  return { tree: result, restored, warnings };
}

import type { Warning } from "../../contract/public/results.js";
import { type BytePath, latin1ToUtf8 } from "../fs-and-paths.js";
import type { Git } from "../git/git-runner.js";
import { GITLINK_MODE, type GitEntry, listTreeFiles, setIndexEntries } from "../git/plumbing-commands.js";
import { ABSENT_FILE_MODE, listTreeChanges, SYMLINK_MODE } from "../git/tree-changes.js";
import { compileGlob } from "../glob.js";

const MAX_NAMED_GLOBS = 5;

interface RestoreResult {
  tree: string;
  restored: BytePath[];
  warnings: Warning[];
}

/** A link or a submodule counts as a folder, since it can stand in for one. */
function pathForMatching({ path, mode }: GitEntry): string {
  return latin1ToUtf8(path) + ([SYMLINK_MODE, GITLINK_MODE].includes(mode) ? "/" : "");
}

function unmatchedWarnings(globs: string[]): Warning[] {
  if (globs.length === 0) return [];
  const named = globs.slice(0, MAX_NAMED_GLOBS).map((glob) => JSON.stringify(glob));
  const more = globs.length > named.length ? ` and ${globs.length - named.length} more` : "";
  const message = `No file that the task began with matches protect's ${named.join(", ")}${more}; check the spelling.`;
  return [{ code: "protect_unmatched", message }];
}

/**
 * Restores the files that the globs match to their state in `since`. `git`'s index must hold `tree`. Only trees are
 * compared, so attributes and ignore rules have no effect.
 */
export async function restoreProtectedFiles(
  git: Git,
  since: string,
  tree: string,
  globs: string[],
): Promise<RestoreResult> {
  if (globs.length === 0) return { tree, restored: [], warnings: [] };
  const matchers = globs.map(compileGlob);
  const isProtected = (entry: GitEntry): boolean =>
    entry.mode !== ABSENT_FILE_MODE && matchers.some((matches) => matches(pathForMatching(entry)));
  const [original, changes] = await Promise.all([listTreeFiles(git, since), listTreeChanges(git, since, tree)]);
  const names = original.map(pathForMatching);
  const warnings = unmatchedWarnings(globs.filter((_, n) => !names.some((name) => matchers[n]?.(name))));

  const undone = changes.filter(({ before, after }) => isProtected(before) || isProtected(after));
  if (undone.length === 0) return { tree, restored: [], warnings };
  const originals = undone.map(({ before }) => before);
  // Git drops whatever is in an entry's way, such as a file where its folder was.
  await setIndexEntries(git, originals);
  const result = await git.text(["write-tree", "--missing-ok"]);
  const restored = (await listTreeChanges(git, tree, result)).map(({ after }) => after.path);
  return { tree: result, restored, warnings };
}

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { type BytePath, latin1ToBuffer } from "../fs-and-paths.js";
import { type Git, joinWithNewlines } from "../git/git-runner.js";
import type { GitEntry } from "../git/plumbing-commands.js";

/** What tools leave behind. New files that match are not collected, unless a `!rule` in a `.gitignore` says so. */
export const BUILT_IN_IGNORES = [
  "node_modules/",
  "__pycache__/",
  "*.pyc",
  ".pytest_cache/",
  ".mypy_cache/",
  ".ruff_cache/",
  ".venv/",
  "**/.yarn/install-state.gz",
  // This has no slash, so that it also matches a link to a folder.
  ".claude",
];

/** The rules of the `.gitignore` in `folder` (empty, or ending in a slash), rewritten to apply from the top. */
function rebaseRulesToRoot(folder: BytePath, text: string): string[] {
  const prefix = `/${folder.replace(/[\\*?[]/g, "\\$&").replace(/[\r\n]/g, "?")}`;
  const lines = text.replace(/^\xef\xbb\xbf/, "").split(/\r?\n/);
  return lines
    .filter((line) => !/^(#|!? *$)/.test(line))
    .map((line) => {
      const negation = line.startsWith("!") ? "!" : "";
      const pattern = line.slice(negation.length);
      const anchored = /\/(?! *$)/.test(pattern);
      return negation + prefix + (anchored ? pattern.replace(/^\//, "") : `**/${pattern}`);
    });
}

/**
 * Returns the `ls-files` flags that say what is ignored. If the agent changed a `.gitignore`, its old rules still apply
 * with lower priority, since deleting the file must not put build output on the branch.
 */
export async function prepareGitIgnoreFlags(git: Git, touched: GitEntry[], scratch: string): Promise<string[]> {
  const files = touched.filter(({ path, mode }) => /(^|\/)\.gitignore$/.test(path) && mode.startsWith("100"));
  const rules = [BUILT_IN_IGNORES];
  for (const { path, id } of files.sort((a, b) => a.path.length - b.path.length)) {
    rules.push(rebaseRulesToRoot(path.slice(0, -".gitignore".length), await git.text(["cat-file", "blob", id])));
  }
  const file = join(scratch, "exclude");
  writeFileSync(file, latin1ToBuffer(joinWithNewlines(rules.flat())));
  return [`--exclude-from=${file}`, "--exclude-per-directory=.gitignore"];
}

import type { Git } from "./git-runner.js";

/** Each candidate costs a merge. A squash is among the first commits to touch the files, or still shows in the last. */
const EARLIEST_CANDIDATES = 50;
const LATEST_CANDIDATES = 5;
const MAX_PATHS = 200;

/** Whether a commit in the history of `tips` has all that `commit` changed, so that merging it there would change nothing. */
export async function isContentMerged(git: Git, commit: string, tips: string[]): Promise<boolean> {
  const base = await git.text(["merge-base", commit, ...tips]);
  const changed = await git.records(["diff-tree", "-r", "-z", "--name-only", "--no-renames", base, commit]);
  if (changed.length === 0) return false;
  const paths = changed.filter((path) => !/[\r\n]/.test(path)).slice(0, MAX_PATHS);
  const args = ["rev-list", "--stdin", "--reverse", "--no-commit-header", "--format=%H %T"];
  const literal = git.with({ env: { GIT_LITERAL_PATHSPECS: "1" } });
  const touching = await literal.lines(args, [...tips, `^${commit}`, "--", ...paths]);
  for (const line of new Set([...touching.slice(0, EARLIEST_CANDIDATES), ...touching.slice(-LATEST_CANDIDATES)])) {
    const [candidate = "", tree] = line.split(" ");
    const { ok, stdout } = await git.tryRun(["merge-tree", "--write-tree", "--no-messages", candidate, commit]);
    if (ok && stdout.toString("latin1").trim() === tree) return true;
  }
  return false;
}

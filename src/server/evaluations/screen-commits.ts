// What can be said of a commit without running anything.
import type { HistoryCommit } from "../../contract/internal/git-history-api.js";
import type { CommitDropReason } from "../../contract/public/evaluation-api.js";

const MAX_CODE_FILES = 30;
const MAX_CODE_LINES = 1000;
const MIN_WORDS = 3;
const TRAILER = /^([\w-]+-by|Change-Id|Reviewed-on|git-svn-id): .*$|^\(cherry picked from commit .*$/gim;
const DIFF = /^(diff --git |@@ -\d)/m;

/** A commit's message as a task. Its trailers name people and other commits, and say nothing about the work. */
export function commitMessageToPrompt(message: string): string {
  return message
    .replace(/\r\n?|[\u0085\u2028\u2029]/g, "\n")
    .replace(/[^\P{Cc}\n\t]|\ufeff/gu, "")
    .replace(TRAILER, "")
    .replace(/[ \t]+$/gm, "")
    .replace(/\n{3,}/g, "\n\n")
    .trim();
}

function countWords(text: string): number {
  return [...new Intl.Segmenter("en", { granularity: "word" }).segment(text)].filter((each) => each.isWordLike).length;
}

/** Why a commit is not worth trying, if it is not. `seen` has the tasks of newer commits. */
export function findReasonToDropCommit(commit: HistoryCommit, seen: ReadonlySet<string>): CommitDropReason | undefined {
  if (!commit.parent) return "no_parent";
  if (commit.test_file_count === 0) return "no_test_change";
  if (commit.code_files === 0) return "no_code_change";
  if (commit.code_files > MAX_CODE_FILES || commit.code_lines > MAX_CODE_LINES || commit.test_files.length === 0)
    return "too_large";
  const task = commitMessageToPrompt(commit.message);
  if (countWords(task) < MIN_WORDS || DIFF.test(task)) return "no_description";
  return seen.has(task) ? "duplicate" : undefined;
}

import type { Conflict } from "../../contract/internal/merge-api.js";
import { escapeControls } from "../../util/escape-controls.js";
import { wrapInCodeFence } from "../lifecycle/rounds/build-prompt.js";

/** For each list. It is small enough for a local model's window. */
const MAX_LIST_CHARS = 4000;

export const NEW_BASE_PROMPT_INTRO =
  "Other work has changed the project since you began. The workspace now holds that work, the new base, with your changes merged into it.";

export const READ_ONLY_PROMPT_INTRO =
  "The work that your task is about has changed since you answered, and the workspace now holds the new version. Do your task again, and give a whole new answer, since it replaces your last one.";

export const DISCARDED_MERGE_NOTE = "Your last merge with a new base was not kept, and your branch stayed as it was.";

function firstThatFit(lines: string[]): string[] {
  let room = MAX_LIST_CHARS;
  return lines.map(escapeControls).filter((line) => {
    room -= line.length + 1;
    return room >= 0;
  });
}

function describeConflicts(conflicts: Conflict[], count: number): string[] {
  const marked = firstThatFit(conflicts.filter(({ markers }) => markers).map(({ path }) => path));
  const others = firstThatFit(
    conflicts.filter(({ markers }) => !markers).map(({ path, description }) => `${path}: ${description}`),
  );
  const unlisted = count - marked.length - others.length;
  const list = (title: string, lines: string[]): string[] =>
    lines.length > 0 ? [title, wrapInCodeFence(lines.join("\n"))] : [];
  return [
    ...list("These files have conflict markers, where new-base is the other work and your-work is yours:", marked),
    ...list("These conflicts have no markers. Give each file the content that it should have, or delete it:", others),
    ...(unlisted > 0
      ? [`${unlisted} more files have conflicts; \`git grep -l '^<<<<<<< new-base'\` finds markers.`]
      : []),
    "Resolve every conflict by editing the files, so that both the other work and your task still do what they should. Leave no conflict marker. There is no need to run git merge, git rebase or git commit: HEAD^1 is your earlier work, and HEAD^2 is the new base.",
  ];
}

/** What follows `NEW_BASE_PROMPT_INTRO`. `failedCheck` describes a check that failed on the merged work. */
export function describeNewBase(merge: {
  conflicts: Conflict[];
  count: number;
  failedCheck?: string | undefined;
  notes?: string | undefined;
}): string {
  const { conflicts, count, failedCheck, notes } = merge;
  const review = "Nothing conflicted. See that your changes still fit the new base, and adapt them where they do not.";
  return [
    ...(count > 0 ? describeConflicts(conflicts, count) : failedCheck ? [] : [review]),
    ...(failedCheck ? [`${failedCheck}\n\nDo not undo the other work.`] : []),
    ...(notes ? [notes] : []),
  ].join("\n\n");
}

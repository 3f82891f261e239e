import type { DiffLine } from "../../contract/public/dashboard-api.js";

export interface LineComment {
  path: string;
  line: DiffLine;
  text: string;
}

/** The diff may have changed since the comment was written, so the line's text counts too. */
export const isOnLine = (comment: LineComment, path: string, line: DiffLine): boolean =>
  comment.path === path &&
  (["old_number", "new_number", "text"] as const).every((key) => comment.line[key] === line[key]);

export function describeLineNumber({ old_number, new_number }: DiffLine): string {
  return new_number === undefined ? `removed line ${old_number}` : `line ${new_number}`;
}

/** Each comment quotes its line, since the agent sees the file and not the diff. */
export function composeFollowUp(text: string | undefined, comments: LineComment[]): string {
  const parts = comments.map(
    ({ path, line, text }) =>
      `In ${JSON.stringify(path)}, ${describeLineNumber(line)}:\n> ${line.text.trimEnd()}\n${text}`,
  );
  return [text, comments.length > 0 && "Address these comments on your changes.", ...parts]
    .filter(Boolean)
    .join("\n\n");
}

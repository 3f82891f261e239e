import type { DiffLine } from "../../contract/public/review-api.js";

export interface LineComment {
  path: string;
  line: DiffLine;
  text: string;
}

export const isOnLine = (comment: LineComment, path: string, line: DiffLine): boolean =>
  comment.path === path && comment.line.old_number === line.old_number && comment.line.new_number === line.new_number;

export function nameLine({ old_number, new_number }: DiffLine): string {
  return new_number === undefined ? `removed line ${old_number}` : `line ${new_number}`;
}

/** Each comment quotes its line, since the agent sees the file and not the diff. */
export function composeFollowUp(text: string | undefined, comments: LineComment[]): string {
  const parts = comments.map(
    ({ path, line, text }) => `In ${JSON.stringify(path)}, ${nameLine(line)}:\n> ${line.text.trimEnd()}\n${text}`,
  );
  return [text, comments.length > 0 && "Address these comments on your changes.", ...parts]
    .filter(Boolean)
    .join("\n\n");
}

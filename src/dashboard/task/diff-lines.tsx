import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { DiffFile, DiffLine } from "../../contract/public/dashboard-api.js";
import { FlagBadges } from "../components/badges-and-links.js";
import { escapeInvisible } from "../data/format.js";
import { describeLineNumber, isOnLine, type LineComment } from "../data/line-comments.js";

export interface EditableLineComments {
  list: LineComment[];
  /** Empty text removes it. */
  set(comment: LineComment): void;
}

const SIGNS = { added: "+", deleted: "-", context: " ", hunk: "", remark: "" };

function CommentEditor({
  comment,
  onChange,
  onClose,
}: {
  comment: LineComment;
  onChange(text: string): void;
  onClose(): void;
}): VNode {
  const box = useRef<HTMLTextAreaElement>(null);
  useEffect(() => {
    if (!comment.text) box.current?.focus();
  }, []);
  return (
    <tr class="comment">
      <td colSpan={3}>
        <textarea
          ref={box}
          rows={2}
          aria-label={`Your comment on ${describeLineNumber(comment.line)}`}
          placeholder="This goes to the agent when you ask for a change."
          value={comment.text}
          onInput={(event): void => onChange(event.currentTarget.value)}
          onKeyDown={(event): unknown => event.key === "Escape" && onClose()}
        />
      </td>
    </tr>
  );
}

/** One line of each file takes Tab, and the arrow keys lead to the others. */
function moveFocus(event: KeyboardEvent): void {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const buttons = [...((event.currentTarget as HTMLElement).closest("table")?.querySelectorAll("button") ?? [])];
  const next = step && buttons[buttons.indexOf(event.currentTarget as HTMLButtonElement) + step];
  if (!next) return;
  event.preventDefault();
  next.focus();
}

export function DiffLines({ file, comments }: { file: DiffFile; comments?: EditableLineComments | undefined }): VNode {
  const { path, lines = [], mixed_line_ends } = file;
  const table = useRef<HTMLTableElement>(null);
  const [editing, setEditing] = useState<DiffLine>();
  const rows = (line: DiffLine, index: number): VNode => {
    const { type, old_number, new_number, text, flags } = line;
    const written = comments?.list.find((comment) => isOnLine(comment, path, line));
    const takesComment = comments && (old_number ?? new_number) !== undefined;
    const close = (): void => {
      setEditing(undefined);
      table.current?.querySelector<HTMLElement>(`[data-index="${index}"]`)?.focus();
    };
    return (
      <>
        <tr class={type}>
          <td>{old_number}</td>
          <td>
            {takesComment ? (
              <button
                type="button"
                data-index={index}
                tabIndex={index === 1 ? 0 : -1}
                aria-label={`Comment on ${describeLineNumber(line)}`}
                onClick={(): void => setEditing(line)}
                onKeyDown={moveFocus}
              >
                {new_number}
              </button>
            ) : (
              new_number
            )}
          </td>
          <td>
            {SIGNS[type]}
            {escapeInvisible(text.replace(/\r$/, ""))}
            {mixed_line_ends && text.endsWith("\r") && <span class="line-end">CRLF</span>}
            {flags && <FlagBadges flags={flags} />}
          </td>
        </tr>
        {takesComment && (written || editing === line) && (
          <CommentEditor
            comment={written ?? { path, line, text: "" }}
            onChange={(text): void => {
              setEditing(line);
              comments.set({ path, line, text });
            }}
            onClose={close}
          />
        )}
      </>
    );
  };
  return (
    <table class="diff" ref={table}>
      <tbody>{lines.map(rows)}</tbody>
    </table>
  );
}

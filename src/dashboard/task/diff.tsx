import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Request } from "../../contract/public/api.js";
import type { DiffFile } from "../../contract/public/dashboard-api.js";
import { Badge, ChangeCounts, FlagBadges, LineCounts } from "../components/badges-and-links.js";
import { Note, WhenLoaded } from "../components/layout.js";
import { escapeInvisible, pluralize } from "../data/format.js";
import { useApiCall } from "../data/use-loaded-data.js";
import { DiffLines, type EditableLineComments } from "./diff-lines.js";

/** Beyond these, a file is read only when it is opened. */
const OPEN_FILES = 20;
const OPEN_LINES = 400;
const MODES: Record<string, string> = {
  100644: "plain file",
  100755: "executable",
  120000: "symlink",
  160000: "submodule",
};

interface Props {
  request: Request<"read_diff">;
  comments?: EditableLineComments | undefined;
}

function FileLines({ request, comments }: Props): VNode {
  return (
    <WhenLoaded loaded={useApiCall("read_diff", request)}>
      {({
        untrusted: {
          files: [file],
        },
      }): VNode =>
        file?.lines?.length ? (
          <>
            <DiffLines file={file} comments={comments} />
            {file.more_lines && <Note>The rest of this file is left out. The branch has all of it.</Note>}
          </>
        ) : (
          <Note>{file?.binary ? "It is binary." : "No line has changed."}</Note>
        )
      }
    </WhenLoaded>
  );
}

function ModeBadge({ old_mode, new_mode }: DiffFile): VNode | null {
  const [before, after] = [old_mode, new_mode].map((mode) => mode && (MODES[mode] ?? mode));
  if (before && after) return <Badge tone="warn" text={`${before} → ${after}`} />;
  if (after) return <Badge tone="good" text={new_mode === "100644" ? "new" : `new ${after}`} />;
  return before ? <Badge tone="bad" text="deleted" /> : null;
}

function File({ file, index, request, comments }: Props & { file: DiffFile; index: number }): VNode {
  const { path, old_path, insertions, deletions, offset, flags } = file;
  const [open, setOpen] = useState(index < OPEN_FILES && insertions + deletions <= OPEN_LINES);
  return (
    <details class="file" open={open} onToggle={(event): void => setOpen(event.currentTarget.open)}>
      <summary>
        <span class="path">{escapeInvisible(old_path === undefined ? path : `${old_path} → ${path}`)}</span>{" "}
        <LineCounts insertions={insertions} deletions={deletions} /> <ModeBadge {...file} />{" "}
        {file.mixed_line_ends && <Badge tone="warn" text="line ends differ" />} {flags && <FlagBadges flags={flags} />}
      </summary>
      {open && offset !== undefined && <FileLines request={{ ...request, offset }} comments={comments} />}
      {open && offset === undefined && <Note>The patch was too large to keep these lines. The branch has them.</Note>}
    </details>
  );
}

/** `version` changes whenever the patch may have. */
export function DiffView({ request, comments, version }: Props & { version: string }): VNode {
  return (
    <WhenLoaded loaded={useApiCall("read_diff", request, { on: version })}>
      {({ run_id, changes, untrusted: { files } }): VNode =>
        changes?.files ? (
          <div class="stack" key={run_id}>
            <p class="muted">
              <ChangeCounts changes={changes} />
              {comments && ". Choose a line's number to comment on it."}
            </p>
            {files.map((file, index) => (
              <File key={index} file={file} index={index} request={{ ...request, run_id }} comments={comments} />
            ))}
            {changes.files > files.length && <Note>And {pluralize(changes.files - files.length, "more file")}.</Note>}
          </div>
        ) : (
          <Note>{changes ? "No file was changed." : "No files have been collected."}</Note>
        )
      }
    </WhenLoaded>
  );
}

import type parseDiff from "parse-diff";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Result } from "../../contract/public/results.js";
import { Badge } from "../components/labels.js";
import { Card, Note, WhenLoaded } from "../components/layout.js";
import { escapeInvisible, formatCount, pluralize } from "../data/format.js";
import { useLoadedData } from "../data/use-loaded-data.js";
import { displayFileName, type ParsedPatch, readPatch } from "./read-patch.js";

/** Beyond these, a file is drawn only when it is opened. */
const OPEN_FILES = 20;
const OPEN_LINES = 400;
const MAX_LINES = 5000;

function Counts({ added, deleted }: { added: number; deleted: number }): VNode {
  return (
    <span class="counts">
      <ins>+{formatCount(added)}</ins> <del>−{formatCount(deleted)}</del>
    </span>
  );
}

function Line({ change }: { change: parseDiff.Change }): VNode {
  const { type, content } = change;
  const numbers = type === "normal" ? [change.ln1, change.ln2] : type === "add" ? ["", change.ln] : [change.ln, ""];
  const isRemark = content.startsWith("\\");
  return (
    <tr class={isRemark ? "remark" : type}>
      <td>{!isRemark && numbers[0]}</td>
      <td>{!isRemark && numbers[1]}</td>
      <td>{escapeInvisible(content.replace(/\r$/, ""))}</td>
    </tr>
  );
}

function Lines({ file }: { file: parseDiff.File }): VNode {
  const rows = file.chunks.flatMap(({ content, changes }) => [content, ...changes]);
  if (rows.length === 0) return <Note>No lines to show: it is binary or empty, or only its name or mode changed.</Note>;
  const row = (each: string | parseDiff.Change): VNode =>
    typeof each === "string" ? (
      <tr class="hunk">
        <td />
        <td />
        <td>{escapeInvisible(each)}</td>
      </tr>
    ) : (
      <Line change={each} />
    );
  return (
    <>
      <table class="diff">
        <tbody>{rows.slice(0, MAX_LINES).map(row)}</tbody>
      </table>
      {rows.length > MAX_LINES && <Note>{pluralize(rows.length - MAX_LINES, "more line")} left out.</Note>}
    </>
  );
}

function File({ file, index }: { file: parseDiff.File; index: number }): VNode {
  const [open, setOpen] = useState(index < OPEN_FILES && file.additions + file.deletions <= OPEN_LINES);
  return (
    <details class="file" open={open} onToggle={(event): void => setOpen(event.currentTarget.open)}>
      <summary>
        <span class="path">{escapeInvisible(displayFileName(file))}</span>{" "}
        {file.new && <Badge tone="good" text="new" />}
        {file.deleted && <Badge tone="bad" text="deleted" />}
        <Counts added={file.additions} deleted={file.deletions} />
      </summary>
      {open && <Lines file={file} />}
    </details>
  );
}

function Files({ result: { invocation_id, state, runs } }: { result: Result }): VNode {
  const key = JSON.stringify([invocation_id, state, runs.map(({ commit }) => commit)]);
  const loaded = useLoadedData<ParsedPatch>(key, (api, signal) => readPatch(api, signal, invocation_id));
  return (
    <WhenLoaded loaded={loaded}>
      {({ files, whole }): VNode => (
        <>
          {files.map((file, index) => (
            <File key={index} file={file} index={index} />
          ))}
          {!whole && (
            <Note>
              This is only the start. See <code>agentbox diff {invocation_id}</code>, or the branch.
            </Note>
          )}
        </>
      )}
    </WhenLoaded>
  );
}

export function DiffCard({ result }: { result: Result }): VNode {
  const { changes, state } = result;
  if (!changes?.files) {
    return (
      <Card title="Diff">
        <Note>{state === "running" ? "The files are collected when the agent ends." : "No file was changed."}</Note>
      </Card>
    );
  }
  const aside = (
    <span class="muted">
      {pluralize(changes.files, "file")} <Counts added={changes.insertions} deleted={changes.deletions} />
    </span>
  );
  return (
    <Card title="Diff" aside={aside}>
      <Files result={result} />
    </Card>
  );
}

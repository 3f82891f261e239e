import type parseDiff from "parse-diff";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Result } from "../../contract/public/results.js";
import { count, counted, visible } from "../data/format.js";
import { useLoad } from "../data/load.js";
import { Badge } from "../parts/labels.js";
import { Card, Note, When } from "../parts/layout.js";
import { nameOf, type Patch, readPatch } from "./patch.js";

/** Beyond these, a file is drawn only when it is opened. */
const OPEN_FILES = 20;
const OPEN_LINES = 400;
const MAX_LINES = 5000;

function Counts({ added, deleted }: { added: number; deleted: number }): VNode {
  return (
    <span class="counts">
      <ins>+{count(added)}</ins> <del>−{count(deleted)}</del>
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
      <td>{visible(content.replace(/\r$/, ""))}</td>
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
        <td>{visible(each)}</td>
      </tr>
    ) : (
      <Line change={each} />
    );
  return (
    <>
      <table class="diff">
        <tbody>{rows.slice(0, MAX_LINES).map(row)}</tbody>
      </table>
      {rows.length > MAX_LINES && <Note>{counted(rows.length - MAX_LINES, "more line")} left out.</Note>}
    </>
  );
}

function File({ file, index }: { file: parseDiff.File; index: number }): VNode {
  const [open, setOpen] = useState(index < OPEN_FILES && file.additions + file.deletions <= OPEN_LINES);
  return (
    <details class="file" open={open} onToggle={(event): void => setOpen(event.currentTarget.open)}>
      <summary>
        <span class="path">{visible(nameOf(file))}</span> {file.new && <Badge tone="good" text="new" />}
        {file.deleted && <Badge tone="bad" text="deleted" />}
        <Counts added={file.additions} deleted={file.deletions} />
      </summary>
      {open && <Lines file={file} />}
    </details>
  );
}

function Files({ result: { invocation_id, state, runs } }: { result: Result }): VNode {
  const key = JSON.stringify([invocation_id, state, runs.map(({ commit }) => commit)]);
  const loaded = useLoad<Patch>(key, (api, signal) => readPatch(api, signal, invocation_id));
  return (
    <When loaded={loaded}>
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
    </When>
  );
}

export function Diff({ result }: { result: Result }): VNode {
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
      {counted(changes.files, "file")} <Counts added={changes.insertions} deleted={changes.deletions} />
    </span>
  );
  return (
    <Card title="Diff" aside={aside}>
      <Files result={result} />
    </Card>
  );
}

import type { VNode } from "preact";
import type { DiffStats, Result } from "../../contract/public/results.js";
import { FLAG_MESSAGES, type FlagCode } from "../../contract/public/review-flags.js";
import {
  baseName,
  escapeInvisible,
  formatCount,
  NO_VALUE_TEXT,
  pluralize,
  underscoresToSpaces,
} from "../data/format.js";
import { linkToTaskOrBatch } from "../data/route.js";

export type BadgeTone = "good" | "bad" | "busy" | "warn" | "plain";

type Fields<Key extends keyof Result> = Partial<Pick<Result, Key>>;

export function Badge({ tone, text }: { tone: BadgeTone; text: string }): VNode {
  return <span class={`badge ${tone}`}>{text}</span>;
}

const PHASE_NAMES = {
  queued: "queued",
  backend: "loading model",
  prepare: "preparing",
  work: "working",
  collect: "collecting",
  check: "checking",
  done: "delivering",
};

export function stateTextAndTone({
  state,
  phase,
  kind,
}: Fields<"state" | "phase" | "kind">): [text: string, tone: BadgeTone] {
  if (state === "running") return [phase ? PHASE_NAMES[phase] : state, phase === "queued" ? "warn" : "busy"];
  if (state === "failed") return [underscoresToSpaces(kind ?? state), "bad"];
  return [state ?? NO_VALUE_TEXT, state === "completed" ? "good" : "plain"];
}

export function StateBadge(props: Fields<"state" | "phase" | "kind">): VNode {
  const [text, tone] = stateTextAndTone(props);
  return <Badge tone={tone} text={text} />;
}

export function FlagBadges({ flags }: { flags: FlagCode[] }): VNode {
  return (
    <span class="badges">
      {flags.map((code) => (
        <span key={code} class="badge warn" title={FLAG_MESSAGES[code]}>
          {underscoresToSpaces(code)}
        </span>
      ))}
    </span>
  );
}

export function LineCounts({ insertions, deletions }: Omit<DiffStats, "files">): VNode {
  return (
    <span class="counts">
      <ins>+{formatCount(insertions)}</ins> <del>−{formatCount(deletions)}</del>
    </span>
  );
}

export function ChangeCounts({ changes }: { changes: DiffStats }): VNode {
  return (
    <span>
      {pluralize(changes.files, "file")} <LineCounts {...changes} />
    </span>
  );
}

/** A forge gave the address, so only one of the web becomes a link. */
export function PullRequestLink({ number, url }: NonNullable<Result["pull_request"]>): VNode {
  return (
    <a href={/^https?:\/\//.test(url) ? url : undefined} rel="noreferrer">
      Pull request {number}
    </a>
  );
}

/** By its handle, which the log still knows once the task is forgotten. */
export function TaskLink({ handle = "", label }: Fields<"handle" | "label">): VNode {
  return (
    <>
      <a href={linkToTaskOrBatch(handle)}>{escapeInvisible(label ?? handle)}</a>
      {label && <small>{handle}</small>}
    </>
  );
}

export function RepoName({ path }: { path: string | undefined }): VNode {
  return <span title={path}>{path ? escapeInvisible(baseName(path)) : NO_VALUE_TEXT}</span>;
}

export function ModelAndAgent({ agent, model }: Fields<"agent" | "model">): VNode {
  return (
    <>
      {model}
      <small>{agent}</small>
    </>
  );
}

import type { VNode } from "preact";
import type { Result } from "../../contract/public/results.js";
import { baseName, escapeInvisible, NO_VALUE_TEXT, underscoresToSpaces } from "../data/format.js";
import { linkTo } from "../data/route.js";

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

export function StateBadge({ state, phase = "work", kind }: Fields<"state" | "phase" | "kind">): VNode {
  if (state === "running") return <Badge tone={phase === "queued" ? "warn" : "busy"} text={PHASE_NAMES[phase]} />;
  if (state === "failed") return <Badge tone="bad" text={underscoresToSpaces(kind ?? state)} />;
  return <Badge tone={state === "completed" ? "good" : "plain"} text={state ?? NO_VALUE_TEXT} />;
}

export function TaskLink({ invocation_id = "", handle, label }: Fields<"invocation_id" | "handle" | "label">): VNode {
  return (
    <>
      <a href={linkTo(`task/${encodeURIComponent(invocation_id)}`)}>
        {escapeInvisible(label ?? handle ?? invocation_id)}
      </a>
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

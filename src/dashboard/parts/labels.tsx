import type { VNode } from "preact";
import type { Result } from "../../contract/public/results.js";
import { baseName, NONE, visible, words } from "../data/format.js";
import { linkTo } from "../data/route.js";

export type Tone = "good" | "bad" | "busy" | "warn" | "plain";

type Fields<Key extends keyof Result> = Partial<Pick<Result, Key>>;

export function Badge({ tone, text }: { tone: Tone; text: string }): VNode {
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
  if (state === "failed") return <Badge tone="bad" text={words(kind ?? state)} />;
  return <Badge tone={state === "completed" ? "good" : "plain"} text={state ?? NONE} />;
}

export function TaskLink({ invocation_id = "", handle, label }: Fields<"invocation_id" | "handle" | "label">): VNode {
  return (
    <>
      <a href={linkTo(`task/${encodeURIComponent(invocation_id)}`)}>{visible(label ?? handle ?? invocation_id)}</a>
      {label && <small>{handle}</small>}
    </>
  );
}

export function Repo({ path }: { path: string | undefined }): VNode {
  return <span title={path}>{path ? visible(baseName(path)) : NONE}</span>;
}

export function Pairing({ agent, model }: Fields<"agent" | "model">): VNode {
  return (
    <>
      {model}
      <small>{agent}</small>
    </>
  );
}

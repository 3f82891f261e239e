// Apart from the schema, so that the CLI and the dashboard need not load zod for it.
import type { MendCounts, MendKind } from "./reply-mend-counts.js";

const MEND_NAMES: Record<MendKind, [one: string, many: string]> = {
  text_call: ["call written as text", "calls written as text"],
  name: ["tool name", "tool names"],
  arguments: ["call's arguments", "calls' arguments"],
  think_tags: ["reply with think tags", "replies with think tags"],
  go_on: ["early stop", "early stops"],
  loop_warning: ["loop warning", "loop warnings"],
};

/** Such as "2 calls written as text, 1 early stop". */
export function describeMends(mends: MendCounts = {}): string {
  const describe = (kind: MendKind, total = 0): string[] =>
    total > 0 ? [`${total} ${MEND_NAMES[kind][total === 1 ? 0 : 1]}`] : [];
  return (Object.keys(MEND_NAMES) as MendKind[]).flatMap((kind) => describe(kind, mends[kind])).join(", ");
}

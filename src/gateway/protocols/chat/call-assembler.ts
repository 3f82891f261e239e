import { type JsonObject, objectOf, parseObject, stringOf } from "../../../util/json.js";
import { argumentText } from "../arguments.js";
import { signatureOf } from "./gemini.js";

const MAX_CALLS = 1024;

export interface Draft {
  index: unknown;
  id: string;
  name: string;
  input: string;
  freeform: boolean;
  signature: string;
  /** Whether the input is a whole JSON object; undefined while that is possible and not yet checked. */
  whole?: boolean | undefined;
}

function readFragment(fragment: JsonObject): Draft {
  const { name, arguments: given, input } = objectOf(fragment.function ?? fragment.custom);
  return {
    index: fragment.index ?? undefined,
    id: stringOf(fragment.id),
    name: stringOf(name),
    input: argumentText(given ?? input),
    freeform: !fragment.function && Boolean(fragment.custom),
    signature: signatureOf(fragment),
  };
}

function isWhole(draft: Draft): boolean {
  draft.whole ??= !draft.freeform && parseObject(draft.input) !== undefined;
  return draft.whole;
}

/**
 * Puts a Chat stream's tool calls together. Servers interleave them, leave out or repeat indexes and ids, and split or
 * repeat names, so no one field says where a call ends.
 */
export class CallAssembler {
  readonly #toolNames: string[];
  readonly #drafts: Draft[] = [];
  #taken = 0;

  constructor(toolNames: string[]) {
    this.#toolNames = toolNames;
  }

  add(given: JsonObject): void {
    const next = readFragment(given);
    const candidates = this.#drafts.filter(({ index }) => next.index === undefined || index === next.index);
    const draft = candidates.findLast(({ id }) => id !== "" && id === next.id) ?? candidates.at(-1);
    if (!draft || this.#namesAnother(draft, next)) this.#open(next);
    else if (!next.input.trimStart().startsWith("{") || !isWhole(draft)) this.#extend(draft, next);
    // A second object: the same call once more, its real arguments after a placeholder, or another call.
    else if (next.id && next.id === draft.id && next.input === draft.input) draft.signature ||= next.signature;
    else if (draft.input === "{}" && !next.name) Object.assign(draft, { input: next.input, whole: undefined });
    else this.#open({ ...next, name: next.name || draft.name });
  }

  /** The calls not yet taken, in order: all of them, or those that can no longer grow. */
  take(all: boolean): Draft[] {
    const start = this.#taken;
    const isSettled = (draft: Draft): boolean => draft.name !== "" && isWhole(draft);
    while (this.#taken < this.#drafts.length && (all || isSettled(this.#drafts[this.#taken] as Draft))) this.#taken++;
    return this.#drafts.slice(start, this.#taken).filter(({ name, input }) => name || input);
  }

  #namesAnother(draft: Draft, next: Draft): boolean {
    if (!next.name || !draft.name) return false;
    const otherId = next.id !== "" && draft.id !== "" && next.id !== draft.id;
    if (next.name === draft.name) return otherId && (draft.input === "" || isWhole(draft));
    if (otherId || isWhole(draft)) return true;
    const joined = draft.name + next.name;
    const known = this.#toolNames;
    return known.includes(draft.name) && known.includes(next.name) && !known.some((name) => name.startsWith(joined));
  }

  #open(draft: Draft): void {
    if (this.#drafts.push(draft) > MAX_CALLS) throw new Error("the reply has too many tool calls");
  }

  #extend(draft: Draft, next: Draft): void {
    draft.id ||= next.id;
    draft.signature ||= next.signature;
    if (next.name) draft.name = next.name.startsWith(draft.name) ? next.name : draft.name + next.name;
    draft.input += next.input;
    const end = next.input.trimEnd();
    if (end) draft.whole = end.endsWith("}") ? undefined : false;
  }
}

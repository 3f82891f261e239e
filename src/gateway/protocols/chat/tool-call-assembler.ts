import { type JsonObject, objectOf, parseObject, stringOf } from "../../../util/json.js";
import { toolArgumentsToText } from "../tool-arguments.js";
import { readThoughtSignature } from "./gemini.js";

const MAX_CALLS = 1024;

export interface PartialToolCall {
  index: unknown;
  id: string;
  name: string;
  input: string;
  freeform: boolean;
  signature: string;
  /** Whether the input is a whole JSON object; undefined while that is possible and not yet checked. */
  whole?: boolean | undefined;
}

function readFragment(fragment: JsonObject): PartialToolCall {
  const { name, arguments: given, input } = objectOf(fragment.function ?? fragment.custom);
  return {
    index: fragment.index ?? undefined,
    id: stringOf(fragment.id),
    name: stringOf(name),
    input: toolArgumentsToText(given ?? input),
    freeform: !fragment.function && Boolean(fragment.custom),
    signature: readThoughtSignature(fragment),
  };
}

function isWhole(partial: PartialToolCall): boolean {
  partial.whole ??= !partial.freeform && parseObject(partial.input) !== undefined;
  return partial.whole;
}

/**
 * Puts a Chat stream's tool calls together. Servers interleave them, leave out or repeat indexes and ids, and split or
 * repeat names, so no one field says where a call ends.
 */
export class ToolCallAssembler {
  readonly #toolNames: string[];
  readonly #partials: PartialToolCall[] = [];
  #taken = 0;

  constructor(toolNames: string[]) {
    this.#toolNames = toolNames;
  }

  add(given: JsonObject): void {
    const next = readFragment(given);
    const candidates = this.#partials.filter(({ index }) => next.index === undefined || index === next.index);
    const partial = candidates.findLast(({ id }) => id !== "" && id === next.id) ?? candidates.at(-1);
    if (!partial || this.#namesAnother(partial, next)) this.#open(next);
    else if (!next.input.trimStart().startsWith("{") || !isWhole(partial)) this.#extend(partial, next);
    // A second object: the same call once more, its real arguments after a placeholder, or another call.
    else if (next.id && next.id === partial.id && next.input === partial.input) partial.signature ||= next.signature;
    else if (partial.input === "{}" && !next.name) Object.assign(partial, { input: next.input, whole: undefined });
    else this.#open({ ...next, name: next.name || partial.name });
  }

  /** The calls not yet taken, in order: all of them, or those that can no longer grow. */
  take(all: boolean): PartialToolCall[] {
    const start = this.#taken;
    const isComplete = (partial: PartialToolCall): boolean => partial.name !== "" && isWhole(partial);
    while (this.#taken < this.#partials.length && (all || isComplete(this.#partials[this.#taken] as PartialToolCall)))
      this.#taken++;
    return this.#partials.slice(start, this.#taken).filter(({ name, input }) => name || input);
  }

  #namesAnother(partial: PartialToolCall, next: PartialToolCall): boolean {
    if (!next.name || !partial.name) return false;
    const otherId = next.id !== "" && partial.id !== "" && next.id !== partial.id;
    if (next.name === partial.name) return otherId && (partial.input === "" || isWhole(partial));
    if (otherId || isWhole(partial)) return true;
    const joined = partial.name + next.name;
    const known = this.#toolNames;
    return known.includes(partial.name) && known.includes(next.name) && !known.some((name) => name.startsWith(joined));
  }

  #open(partial: PartialToolCall): void {
    if (this.#partials.push(partial) > MAX_CALLS) throw new Error("the reply has too many tool calls");
  }

  #extend(partial: PartialToolCall, next: PartialToolCall): void {
    partial.id ||= next.id;
    partial.signature ||= next.signature;
    if (next.name) partial.name = next.name.startsWith(partial.name) ? next.name : partial.name + next.name;
    partial.input += next.input;
    const end = next.input.trimEnd();
    if (end) partial.whole = end.endsWith("}") ? undefined : false;
  }
}

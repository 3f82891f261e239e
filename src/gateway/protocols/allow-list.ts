import { isCount, isObject, type JsonObject } from "../../util/json.js";

const MAX_NAMES = 32;
const LEFT_OUT = "[Content was left out here: the gateway passes on only text, tool use and inline files.]";

/** Counts what was left out of a request. The names are the agent's, so they are few, short and plain. */
export class Removed {
  readonly #counts = new Map<string, number>();

  add(kind: string, name: unknown): void {
    const plain = typeof name === "string" && name.length <= 48 && /^[\w.-]+$/.test(name);
    const wanted = `${kind}:${plain ? name : "other"}`;
    const key = this.#counts.has(wanted) || this.#counts.size < MAX_NAMES ? wanted : `${kind}:other`;
    this.#counts.set(key, (this.#counts.get(key) ?? 0) + 1);
  }

  toRecord(): Record<string, number> {
    return Object.fromEntries(this.#counts);
  }
}

/** Builds the outgoing form of a value, or gives undefined when it is not allowed. */
export type Rule<T = unknown> = (value: unknown, removed: Removed) => T | undefined;

export const text: Rule<string> = (value) => (typeof value === "string" ? value : undefined);
export const flag: Rule<boolean> = (value) => (typeof value === "boolean" ? value : undefined);
export const number: Rule<number> = (value) => (Number.isFinite(value) ? (value as number) : undefined);
export const count: Rule<number> = (value) => (isCount(value) ? value : undefined);
/** The agent's own data, such as a tool's schema or input, on which a provider does not act. */
export const opaque: Rule<JsonObject> = (value) => (isObject(value) ? value : undefined);

export function matching(pattern: RegExp): Rule<string> {
  return (value) => (typeof value === "string" && pattern.test(value) ? value : undefined);
}

export const word = matching(/^[a-z_]{1,32}$/);
/** A field that is read on its own, and never sent as it came. */
export const apart: Rule = (value) => value;

export function either(first: Rule, second: Rule): Rule {
  return (value, removed) => first(value, removed) ?? second(value, removed);
}

/** A list of the items that pass; the others are counted by their `type`. */
export function listOf<T>(kind: string, rule: Rule<T>): Rule<T[]> {
  return (value, removed) => {
    if (!Array.isArray(value)) return undefined;
    const items: T[] = [];
    for (const item of value) {
      const built = rule(item, removed);
      if (built === undefined) removed.add(kind, item?.type);
      else items.push(built);
    }
    return items;
  };
}

/** A new object with only these fields, always in this order. Null counts as absent. */
export function shape(required: Record<string, Rule>, optional: Record<string, Rule> = {}): Rule<JsonObject> {
  const fields = Object.entries({ ...required, ...optional });
  const known = new Set(fields.map(([key]) => key));
  const needed = new Set(Object.keys(required));
  return (value, removed) => {
    if (!isObject(value)) return undefined;
    const built: JsonObject = {};
    for (const [key, rule] of fields) {
      const given = value[key] ?? undefined;
      const field = given === undefined ? undefined : rule(given, removed);
      if (field !== undefined) built[key] = field;
      else if (needed.has(key)) return undefined;
      else if (given !== undefined) removed.add("field", key);
    }
    for (const key in value) if (!known.has(key) && value[key] !== null) removed.add("field", key);
    return built;
  };
}

/** Picks the rule by the value's `type`. */
export function byType(rules: Record<string, Rule<JsonObject>>): Rule<JsonObject> {
  const known = new Map<unknown, Rule<JsonObject>>(Object.entries(rules));
  return (value, removed) => (isObject(value) ? known.get(value.type)?.(value, removed) : undefined);
}

/** Text, or parts in which each one that is not allowed becomes a note, so that the model knows of the gap. */
export function partsOf(noteType: string, parts: Record<string, Rule<JsonObject>>): Rule<string | JsonObject[]> {
  const rule = byType(parts);
  return (value, removed) => {
    if (!Array.isArray(value)) return text(value, removed);
    return value.map((part) => {
      const built = rule(part, removed);
      if (!built) removed.add("block", part?.type);
      return built ?? { type: noteType, text: LEFT_OUT };
    });
  };
}

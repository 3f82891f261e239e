import { isCount, isObject, type JsonObject } from "../../util/json.js";

const MAX_NAMES = 32;
const LEFT_OUT = "[Content was left out here: the gateway passes on only text, tool use and inline files.]";

/** Counts what was removed from a request. The agent chooses the names, so their number and form are limited. */
export class RequestRemovalCounts {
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
export type AllowRule<T = unknown> = (value: unknown, removed: RequestRemovalCounts) => T | undefined;

type Fields = Record<string, AllowRule>;

const string: AllowRule<string> = (value) => (typeof value === "string" ? value : undefined);

function matching(pattern: RegExp): AllowRule<string> {
  return (value) => (typeof value === "string" && pattern.test(value) ? value : undefined);
}

function either(first: AllowRule, second: AllowRule): AllowRule {
  return (value, removed) => first(value, removed) ?? second(value, removed);
}

/** A list of the items that pass; the others are counted by their `type`. */
function list<T>(kind: string, rule: AllowRule<T>): AllowRule<T[]> {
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
function object(required: Fields, optional: Fields = {}): AllowRule<JsonObject> {
  const all = Object.entries({ ...required, ...optional });
  const fields = all.map(([key, rule]) => ({ key, rule, isNeeded: Object.hasOwn(required, key) }));
  const known = new Set(fields.map(({ key }) => key));
  return (value, removed) => {
    if (!isObject(value)) return undefined;
    const built: JsonObject = {};
    for (const { key, rule, isNeeded } of fields) {
      const given = value[key] ?? undefined;
      const field = given === undefined ? undefined : rule(given, removed);
      if (field !== undefined) built[key] = field;
      else if (isNeeded) return undefined;
      else if (given !== undefined) removed.add("field", key);
    }
    for (const key in value) if (!known.has(key) && value[key] !== null) removed.add("field", key);
    return built;
  };
}

/** Picks the rule by the value's `type`. */
function byType(rules: Record<string, AllowRule<JsonObject>>): AllowRule<JsonObject> {
  const known = new Map<unknown, AllowRule<JsonObject>>(Object.entries(rules));
  return (value, removed) => (isObject(value) ? known.get(value.type)?.(value, removed) : undefined);
}

/** Text, or parts in which each one that is not allowed becomes a note, so that the model knows of the gap. */
function content(noteType: string, parts: Record<string, AllowRule<JsonObject>>): AllowRule<string | JsonObject[]> {
  const rule = byType(parts);
  return (value, removed) => {
    if (!Array.isArray(value)) return string(value, removed);
    return value.map((part) => {
      const built = rule(part, removed);
      if (!built) removed.add("block", part?.type);
      return built ?? { type: noteType, text: LEFT_OUT };
    });
  };
}

/** The rules from which each protocol builds the allow-list of its requests. */
export const allow = {
  ...{ string, matching, either, list, object, byType, content },
  /** An object whose fields are all optional. */
  optional: (fields: Fields): AllowRule<JsonObject> => object({}, fields),
  /** An object with a `type` besides these fields. */
  typed: (required: Fields, optional?: Fields): AllowRule<JsonObject> =>
    object({ type: string, ...required }, optional),
  keyword: matching(/^[a-z_]{1,32}$/),
  boolean: (value: unknown): boolean | undefined => (typeof value === "boolean" ? value : undefined),
  number: (value: unknown): number | undefined => (Number.isFinite(value) ? (value as number) : undefined),
  count: (value: unknown): number | undefined => (isCount(value) ? value : undefined),
  /** For the agent's own data, such as a tool's schema or input, on which a provider does not act. */
  anyObject: (value: unknown): JsonObject | undefined => (isObject(value) ? value : undefined),
  /** For a field that the caller validates or replaces itself. */
  unchecked: (value: unknown): unknown => value,
};

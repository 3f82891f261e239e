// A tool's schema comes from the agent, so it is walked within a budget and never compiled. Only what gives a value its
// shape is checked. Patterns and ranges are left to the agent, which tells the model.
import { arrayOrEmpty, isObject, type JsonObject, objectOrEmpty } from "../../util/json.js";
import { parseLooseJson } from "./loose-json.js";

const MAX_STEPS = 20_000;
const MAX_DEPTH = 64;
const NUMBER = /^-?(0|[1-9]\d{0,14})(\.\d{1,20})?([eE][+-]?\d{1,2})?$/;
const WORDS = new Map<string, unknown>([
  ["true", true],
  ["false", false],
  ["null", null],
  ["none", null],
]);

/** A value that needed no mending is the very one that was given. */
export type MendedValueOrProblem = { value: unknown } | { problem: string };

/** The same for names that differ only in case and separators. */
export function stripCaseAndSeparators(name: string): string {
  return name.toLowerCase().replace(/[\s_.:/-]/g, "");
}

function hasType(value: unknown, type: unknown): boolean {
  if (type === "integer") return Number.isInteger(value);
  return type === (value === null ? "null" : Array.isArray(value) ? "array" : typeof value);
}

/** What a value of the wrong type stands for, if anything. */
function otherReading(value: unknown): unknown {
  if (typeof value !== "string") return Number.isSafeInteger(value) ? String(value) : undefined;
  const text = value.trim();
  if (NUMBER.test(text)) return Number(text);
  return WORDS.has(text.toLowerCase()) ? WORDS.get(text.toLowerCase()) : parseLooseJson(text);
}

function misfit(path: string, what: string): MendedValueOrProblem {
  return { problem: `${path ? `the argument ${path}` : "the arguments"} ${what}` };
}

class SchemaWalk {
  readonly #root: JsonObject;
  #steps = 0;

  constructor(root: JsonObject) {
    this.#root = root;
  }

  fit(value: unknown, schema: unknown, path: string, depth: number): MendedValueOrProblem {
    if (!this.#spend(1) || depth > MAX_DEPTH) return misfit(path, "could not be checked");
    if (!isObject(schema)) return { value };
    let fit = this.#fitType(value, schema, path);
    if ("value" in fit) fit = this.#fitEnum(fit.value, schema, path);
    if ("value" in fit) fit = this.#fitBranches(fit.value, schema, path, depth + 1);
    for (const part of [this.#referredTo(schema), ...arrayOrEmpty(schema.allOf)]) {
      if ("problem" in fit) break;
      if (part !== undefined) fit = this.fit(fit.value, part, path, depth + 1);
    }
    if ("problem" in fit) return fit;
    if (Array.isArray(fit.value)) return this.#fitItems(fit.value, schema, path, depth + 1);
    return isObject(fit.value) ? this.#fitProperties(fit.value, schema, path, depth + 1) : fit;
  }

  #spend(steps: number): boolean {
    this.#steps += steps;
    return this.#steps <= MAX_STEPS;
  }

  #referredTo({ $ref, allOf }: JsonObject): unknown {
    this.#spend(arrayOrEmpty(allOf).length);
    if (typeof $ref !== "string" || !$ref.startsWith("#") || $ref.length > 256) return undefined;
    const keys = $ref.split("/").slice(1);
    return keys.reduce<unknown>((holder, key) => objectOrEmpty(holder)[key], this.#root);
  }

  #fitType(value: unknown, { type, nullable }: JsonObject, path: string): MendedValueOrProblem {
    const types = Array.isArray(type) ? type.slice(0, 7) : [type];
    const isAllowed = (each: unknown): boolean => types.some((name) => hasType(each, name));
    if (type === undefined || isAllowed(value) || (value === null && nullable === true)) return { value };
    this.#spend(typeof value === "string" ? value.length / 64 : 0);
    const other = otherReading(value);
    if (other !== undefined && isAllowed(other)) return { value: other };
    return misfit(path, `must be of type ${types.filter((name) => typeof name === "string").join(" or ")}`);
  }

  #fitEnum(value: unknown, schema: JsonObject, path: string): MendedValueOrProblem {
    const allowed = "const" in schema ? [schema.const] : schema.enum;
    if (!Array.isArray(allowed) || (typeof value === "object" && value !== null)) return { value };
    this.#spend(allowed.length);
    if (allowed.includes(value)) return { value };
    const key = stripCaseAndSeparators(String(value).slice(0, 256));
    const near = allowed.filter(
      (each) => typeof each !== "object" && stripCaseAndSeparators(String(each).slice(0, 257)) === key,
    );
    // Signs and points tell numbers apart.
    const isSame = (each: unknown): boolean => !/\d/.test(key) || String(each) === String(value);
    return key && near.length === 1 && isSame(near[0]) ? { value: near[0] } : misfit(path, "is not an allowed value");
  }

  #fitBranches(value: unknown, { anyOf, oneOf }: JsonObject, path: string, depth: number): MendedValueOrProblem {
    const branches = arrayOrEmpty(anyOf ?? oneOf);
    if (branches.length === 0) return { value };
    const readings = new Map<string, MendedValueOrProblem>();
    for (const branch of branches) {
      if (!this.#spend(0)) return misfit(path, "could not be checked");
      const fit = this.fit(value, branch, path, depth);
      if ("problem" in fit) continue;
      if (fit.value === value) return fit;
      const json = JSON.stringify(fit.value);
      this.#spend(json.length / 64);
      readings.set(json, fit);
    }
    const [only] = readings.values();
    return only && readings.size === 1 ? only : misfit(path, "has none of the allowed forms");
  }

  #fitItems(given: unknown[], { items, prefixItems }: JsonObject, path: string, depth: number): MendedValueOrProblem {
    if (!isObject(items) || prefixItems) return { value: given };
    const fitted: unknown[] = [];
    for (const [index, item] of given.entries()) {
      const fit = this.fit(item, items, `${path}[${index}]`, depth);
      if ("problem" in fit) return fit;
      fitted.push(fit.value);
    }
    return { value: fitted.every((item, index) => item === given[index]) ? given : fitted };
  }

  #fitProperties(given: JsonObject, schema: JsonObject, path: string, depth: number): MendedValueOrProblem {
    const properties = objectOrEmpty(schema.properties);
    const required = new Set(arrayOrEmpty(schema.required).filter((key) => typeof key === "string"));
    const isClosed = schema.additionalProperties === false && !schema.patternProperties;
    const [keys, names] = [Object.keys(given), Object.keys(properties)];
    if (!this.#spend(keys.length + names.length + required.size)) return misfit(path, "could not be checked");
    const pathTo = (key: string): string => (path ? `${path}.` : "") + key.slice(0, 64);
    const missing = names.filter((name) => !Object.hasOwn(given, name) && (isClosed || required.has(name)));
    const fitted = new Map<string, unknown>();
    let isChanged = false;
    for (const key of keys) {
      const name = Object.hasOwn(properties, key) ? key : this.#nearName(key, missing);
      if ((name === undefined && isClosed) || fitted.has(name ?? key)) return misfit(pathTo(key), "is not known");
      const rule = name === undefined ? !schema.patternProperties && schema.additionalProperties : properties[name];
      const fit = this.fit(given[key], rule, pathTo(key), depth);
      // Models write null for an argument that they mean to leave out.
      if ("problem" in fit && (given[key] !== null || required.has(name ?? key) || !this.#spend(0))) return fit;
      if ("value" in fit) fitted.set(name ?? key, fit.value);
      isChanged ||= !fitted.has(key) || fitted.get(key) !== given[key];
    }
    const absent = [...required].find((key) => !fitted.has(key));
    if (absent !== undefined) return misfit(pathTo(absent), "is missing");
    return { value: isChanged ? Object.fromEntries(fitted) : given };
  }

  #nearName(key: string, missing: string[]): string | undefined {
    if (key.length > 256 || !this.#spend(missing.length)) return undefined;
    const wanted = stripCaseAndSeparators(key);
    const near = missing.filter((name) => name.length <= 256 && stripCaseAndSeparators(name) === wanted);
    return near.length === 1 ? near[0] : undefined;
  }
}

/** Mends arguments that are nearly right by a tool's schema, or says why they do not fit it. */
export function mendToolArguments(value: JsonObject, schema: JsonObject = {}): MendedValueOrProblem {
  return new SchemaWalk(schema).fit(value, schema, "", 0);
}

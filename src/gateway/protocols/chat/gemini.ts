import {
  arrayOrEmpty,
  isObject,
  type JsonObject,
  objectOrEmpty,
  objectsInArray,
  stringOrEmpty,
} from "../../../util/json.js";
import type { RequestRemovalCounts } from "../allow-list.js";
import { baseModelOf } from "../fit-request-to-model.js";
import type { TargetModel } from "../protocol-interface.js";
import { isEncodedReasoning, type ReasoningBlock } from "../reasoning-block.js";

const KEPT = "title description nullable pattern minimum maximum minLength maxLength minItems maxItems".split(" ");
const FORMATS = new Set<unknown>(["date-time", "int32", "int64", "float", "double"]);
/** A few references can stand for a huge schema. Past these bounds, one stands for any object. */
const MAX_INLINED_CHARS = 1_000_000;
const MAX_OPEN_REFS = 16;
const MAX_DEPTH = 64;

interface Scope {
  root: JsonObject;
  /** The references that are being inlined. */
  open: string[];
  depth: number;
}

function resolve(root: JsonObject, ref: string): unknown {
  const steps = ref.split("/").slice(1);
  const keys = steps.map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"));
  return ref.startsWith("#") ? keys.reduce((at: unknown, key) => objectOrEmpty(at)[key], root) : undefined;
}

function merge(schemas: JsonObject[]): JsonObject {
  const merged: JsonObject = Object.fromEntries(schemas.flatMap(Object.entries));
  const properties = schemas.flatMap((schema) => Object.entries(objectOrEmpty(schema.properties)));
  if (properties.length > 0) merged.properties = Object.fromEntries(properties);
  if (merged.required) merged.required = [...new Set(schemas.flatMap((schema) => arrayOrEmpty(schema.required)))];
  return merged;
}

/** The keywords that hold no further schema. */
function scalarKeywords(schema: JsonObject): JsonObject {
  const reduced: JsonObject = {};
  const values = "const" in schema ? [schema.const] : arrayOrEmpty(schema.enum);
  const choices = values.filter((value) => value !== null);
  const types = [schema.type ?? []].flat();
  const type = types.find((each) => each !== "null") ?? (choices.length > 0 ? typeof choices[0] : undefined);
  if (type) reduced.type = type;
  if (types.includes("null") || choices.length < values.length) reduced.nullable = true;
  const step = type === "integer" ? 1 : 0;
  if (typeof schema.exclusiveMinimum === "number") reduced.minimum = schema.exclusiveMinimum + step;
  if (typeof schema.exclusiveMaximum === "number") reduced.maximum = schema.exclusiveMaximum - step;
  for (const key of KEPT) if (schema[key] !== undefined) reduced[key] = schema[key];
  if (FORMATS.has(schema.format)) reduced.format = schema.format;
  if (choices.length === 0) return reduced;
  // Gemini's `enum` takes only strings.
  if (choices.every((value) => typeof value === "string")) reduced.enum = choices;
  else reduced.description = `${reduced.description ?? ""} One of: ${JSON.stringify(choices)}.`.trim();
  return reduced;
}

/** Reduces the JSON Schemas of one request to the subset that Gemini takes for a function's parameters. */
class GeminiSchemaSimplifier {
  #inlinedChars = 0;

  reduce(root: JsonObject): JsonObject {
    return this.#reduce(root, { root, open: [], depth: 0 });
  }

  #reduce(schema: unknown, outer: Scope, isPiece = false): JsonObject {
    if (!isObject(schema) || outer.depth > MAX_DEPTH) return {};
    const scope = { ...outer, depth: outer.depth + 1 };
    const own = scalarKeywords(schema);
    const properties = Object.entries(objectOrEmpty(schema.properties));
    if (properties.length > 0) {
      own.type ??= "object";
      own.properties = Object.fromEntries(properties.map(([name, each]) => [name, this.#reduce(each, scope)]));
    }
    if (Array.isArray(schema.required)) own.required = schema.required;
    if (own.type === "array") own.items = this.#reduce([schema.prefixItems ?? [], schema.items].flat()[0], scope);

    const pieces = arrayOrEmpty(schema.allOf).map((each) => this.#reduce(each, scope, true));
    if (typeof schema.$ref === "string") pieces.push(this.#inline(schema.$ref, scope));
    const given = arrayOrEmpty(schema.anyOf ?? schema.oneOf);
    const options = given
      .filter((each) => objectOrEmpty(each).type !== "null")
      .map((each) => this.#reduce(each, scope));
    if (options.length < given.length) own.nullable = true;
    if (options.length > 1) own.anyOf = options;
    else pieces.push(...options);

    const reduced = pieces.length > 0 ? merge([...pieces, own]) : own;
    if (reduced.required && !isPiece) {
      const known = objectOrEmpty(reduced.properties);
      const required = arrayOrEmpty(reduced.required).filter((name) => Object.hasOwn(known, String(name)));
      reduced.required = required.length > 0 ? required : undefined;
    }
    return reduced;
  }

  #inline(ref: string, scope: Scope): JsonObject {
    const { root, open } = scope;
    const allowed = !open.includes(ref) && open.length < MAX_OPEN_REFS && this.#inlinedChars < MAX_INLINED_CHARS;
    const schema = allowed ? resolve(root, ref) : undefined;
    if (!isObject(schema)) return { type: "object" };
    this.#inlinedChars += JSON.stringify(schema).length;
    return this.#reduce(schema, { ...scope, open: [...open, ref] }, true);
  }
}

/** What Google says to send with a call whose signature is gone, or that another model made. */
const NO_SIGNATURE = "skip_thought_signature_validator";
const REFUSED_FIELDS = ["prompt_cache_key", "verbosity", "frequency_penalty", "presence_penalty", "seed"];

export function isGemini(target: TargetModel): boolean {
  return target.provider?.name === "gemini" || /gemini/i.test(baseModelOf(target));
}

export function readThoughtSignature(call: JsonObject): string {
  return stringOrEmpty(objectOrEmpty(objectOrEmpty(call.extra_content).google).thought_signature);
}

export function thoughtSignatureField(signature: string | undefined): JsonObject | undefined {
  return signature ? { google: { thought_signature: signature } } : undefined;
}

/** Most clients do not know the field, and Gemini refuses a turn whose first call comes back without it. */
export function restoreThoughtSignatures(calls: JsonObject[], required: boolean, signatures: ReasoningBlock[]): void {
  const byCall = new Map<unknown, string | undefined>(signatures.map(({ place, signature }) => [place, signature]));
  for (const [index, call] of calls.entries()) {
    const given = readThoughtSignature(call);
    if (given && !isEncodedReasoning(given)) continue;
    const remembered = byCall.get(call.id);
    // Repeating an id must not inflate the request.
    byCall.delete(call.id);
    call.extra_content = thoughtSignatureField(remembered ?? (required && index === 0 ? NO_SIGNATURE : undefined));
  }
}

/** Takes out of a request's settings what Gemini's endpoint answers with a 400. */
export function adaptRequestForGemini(head: JsonObject, removed: RequestRemovalCounts): void {
  for (const field of REFUSED_FIELDS.filter((each) => head[each] !== undefined)) {
    head[field] = undefined;
    removed.add("field", field);
  }
  const reducer = new GeminiSchemaSimplifier();
  for (const { function: fields } of objectsInArray(head.tools)) {
    if (!isObject(fields) || !isObject(fields.parameters)) continue;
    const schema = reducer.reduce(fields.parameters);
    fields.parameters = schema.properties || schema.anyOf ? schema : undefined;
  }
}

import { objectOf } from "../util/json.js";
import { listOf } from "./events.js";

const VALUES = new Set(
  `type required enum const default title description pattern $ref minimum maximum exclusiveMinimum exclusiveMaximum
  multipleOf minLength maxLength minItems maxItems uniqueItems minProperties maxProperties`.split(/\s+/),
);

/** The schemas under a keyword; undefined for a keyword that is not plain. */
function childrenOf(keyword: string, value: unknown): unknown[] | undefined {
  if (["properties", "$defs", "definitions"].includes(keyword)) return Object.values(objectOf(value));
  if (["anyOf", "oneOf", "allOf"].includes(keyword)) return listOf(value);
  if (["items", "additionalProperties", "not"].includes(keyword)) return [value];
  return VALUES.has(keyword) ? [] : undefined;
}

function isPlain(schema: unknown): boolean {
  // A list of schemas under `items` is a tuple.
  if (Array.isArray(schema)) return false;
  return Object.entries(objectOf(schema)).every(([keyword, value]) => childrenOf(keyword, value)?.every(isPlain));
}

/**
 * A schema for a CLI that refuses to start on anything but strict draft-07. One that goes beyond the common keywords
 * reaches the model as a description, and is enforced by us alone.
 */
export function plainSchema(text: string): string {
  const { $schema: _, ...schema } = JSON.parse(text);
  return JSON.stringify(
    isPlain(schema) ? schema : { type: "object", description: `Must fit this JSON Schema: ${text}` },
  );
}

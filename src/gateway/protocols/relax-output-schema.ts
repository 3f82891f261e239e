// Providers enforce only a subset of JSON Schema on an answer, and refuse the whole request for anything more.
import { isObject, type JsonObject, objectOrEmpty } from "../../util/json.js";
import type { RequestRemovalCounts } from "./allow-list.js";
import { baseModelOf } from "./fit-request-to-model.js";
import type { TargetModel } from "./protocol-interface.js";

const NOTES = ["title", "description"];
const COMMON = [...NOTES, "type", "properties", "required", "additionalProperties", "items", "enum", "const", "anyOf"];
const BOUNDS = ["pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minItems", "maxItems"];

interface Subset {
  keywords: Set<string>;
  requiresAll: boolean;
}

const CLAUDE: Subset = { keywords: new Set(COMMON), requiresAll: false };
const OPENAI: Subset = { keywords: new Set([...COMMON, ...BOUNDS, "$schema", "$ref", "$defs"]), requiresAll: true };
const OPENAI_MODEL = /(^|\/)(gpt-|chatgpt|o\d)/;

function isClosed({ properties, required, additionalProperties }: JsonObject, { requiresAll }: Subset): boolean {
  if (additionalProperties !== false) return false;
  const named = new Set(Array.isArray(required) ? required : []);
  return !requiresAll || Object.keys(objectOrEmpty(properties)).every((name) => named.has(name));
}

function isSupported(schema: unknown, subset: Subset): boolean {
  if (!isObject(schema)) return false;
  const keywords = Object.keys(schema);
  if (!keywords.every((keyword) => subset.keywords.has(keyword))) return false;
  if (Array.isArray(schema.anyOf)) {
    const alone = keywords.every((keyword) => keyword === "anyOf" || NOTES.includes(keyword));
    return alone && schema.anyOf.every((option) => isSupported(option, subset));
  }
  const types = [schema.type ?? []].flat();
  if (types.length === 0 && !schema.$ref) return false;
  if ([schema.const, schema.enum].flat().some((value) => typeof value === "object" && value !== null)) return false;
  if (types.includes("object") && !isClosed(schema, subset)) return false;
  if (types.includes("array") && !isSupported(schema.items, subset)) return false;
  const children = [schema.properties, schema.$defs].flatMap((named) => Object.values(objectOrEmpty(named)));
  return children.every((child) => isSupported(child, subset));
}

/** Codex marks every output schema as strict. OpenAI takes one that it cannot enforce only without the mark. */
export function relaxOpenAiOutputSchema(format: JsonObject, target: TargetModel, removed: RequestRemovalCounts): void {
  if (!format.strict || !OPENAI_MODEL.test(baseModelOf(target)) || isSupported(format.schema, OPENAI)) return;
  format.strict = false;
  removed.add("field", "strict");
}

export function answerFormatInstruction(schema: unknown): string {
  return `Your final answer must be only JSON that fits this JSON Schema: ${JSON.stringify(schema)}`;
}

/** Claude has no such mark, so a schema that it cannot enforce becomes an instruction. */
export function relaxClaudeOutputSchema(fields: JsonObject, target: TargetModel, removed: RequestRemovalCounts): void {
  const { format, ...rest } = objectOrEmpty(fields.output_config);
  if (!isObject(format) || !/claude/i.test(baseModelOf(target)) || isSupported(format.schema, CLAUDE)) return;
  const text = answerFormatInstruction(format.schema);
  const { system } = fields;
  const blocks = Array.isArray(system) ? system : system ? [{ type: "text", text: system }] : [];
  fields.system = [...blocks, { type: "text", text }];
  fields.output_config = Object.keys(rest).length > 0 ? rest : undefined;
  removed.add("field", "format");
}

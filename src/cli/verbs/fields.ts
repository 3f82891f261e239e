import { z } from "zod";
import { type OperationName, publicApi } from "../../contract/public/api.js";

export type FieldKind =
  "switch" | "switch-or-number" | "text-or-off" | "number" | "duration" | "text" | "list" | "pairs" | "json";

/** A request's parameter, as much of it as a flag needs. */
export interface Field {
  name: string;
  kind: FieldKind;
  required: boolean;
  description: string;
  choices?: string[] | undefined;
}

type JsonSchema = z.core.JSONSchema.JSONSchema;

const holdsText = (schema: unknown): boolean => (schema as JsonSchema | undefined)?.type === "string";

function kindOf(json: JsonSchema, schema: z.ZodType): FieldKind {
  if (json.type === "boolean") return "switch";
  if (json.anyOf?.[0]?.type === "boolean") return "switch-or-number";
  if (json.anyOf?.[1]?.const === false) return "text-or-off";
  if (json.type === "integer" || json.type === "number") return "number";
  // JSON Schema has no word for our durations, so one is known by what it takes.
  if (json.type === "string")
    return schema.safeParse("1m").success && !schema.safeParse("1").success ? "duration" : "text";
  if (json.type === "array" && holdsText(json.items)) return "list";
  return json.type === "object" && holdsText(json.additionalProperties) ? "pairs" : "json";
}

export function fieldsOfSchema(request: z.ZodObject): Field[] {
  const { properties = {}, required = [] } = z.toJSONSchema(request, { io: "input" });
  return Object.entries(properties as Record<string, JsonSchema>).map(([name, json]) => ({
    name,
    kind: kindOf(json, request.shape[name]),
    required: required.includes(name),
    description: json.description ?? "",
    choices: json.enum?.map(String),
  }));
}

export function operationFields(operation: OperationName): Field[] {
  return fieldsOfSchema(publicApi[operation].request);
}

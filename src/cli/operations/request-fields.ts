import { z } from "zod";
import { type OperationName, publicApi } from "../../contract/public/api.js";

export type FlagKind =
  "switch" | "switch-or-number" | "text-or-off" | "number" | "duration" | "text" | "list" | "pairs" | "json";

/** A request's parameter, as much of it as a flag needs. */
export interface RequestField {
  name: string;
  kind: FlagKind;
  required: boolean;
  description: string;
  choices?: string[] | undefined;
}

type JsonSchema = z.core.JSONSchema.JSONSchema;

const isStringSchema = (schema: unknown): boolean => (schema as JsonSchema | undefined)?.type === "string";

function flagKind(json: JsonSchema, schema: z.ZodType): FlagKind {
  if (json.type === "boolean") return "switch";
  if (json.anyOf?.[0]?.type === "boolean") return "switch-or-number";
  if (json.anyOf?.[1]?.const === false) return "text-or-off";
  if (json.type === "integer" || json.type === "number") return "number";
  // JSON Schema has no type for our durations, so recognise one by the values that it accepts.
  if (json.type === "string")
    return schema.safeParse("1m").success && !schema.safeParse("1").success ? "duration" : "text";
  if (json.type === "array" && isStringSchema(json.items)) return "list";
  return json.type === "object" && isStringSchema(json.additionalProperties) ? "pairs" : "json";
}

export function listSchemaFields(request: z.ZodObject): RequestField[] {
  const { properties = {}, required = [] } = z.toJSONSchema(request, { io: "input" });
  return Object.entries(properties as Record<string, JsonSchema>).map(([name, json]) => ({
    name,
    kind: flagKind(json, request.shape[name]),
    required: required.includes(name),
    description: json.description ?? "",
    choices: json.enum?.map(String),
  }));
}

export function listRequestFields(operation: OperationName): RequestField[] {
  return listSchemaFields(publicApi[operation].request);
}

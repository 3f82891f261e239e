import { type Command, Option } from "commander";
import { z } from "zod";
import { AgentboxError } from "../../contract/errors.js";
import { type OperationName, publicApi } from "../../contract/public/api.js";
import { parseJson } from "../../util/json.js";
import { addDefaultMinutesUnit, parseDurationMs } from "../../util/units.js";

type FlagKind =
  "switch" | "switch-or-number" | "text-or-off" | "number" | "duration" | "text" | "list" | "pairs" | "json";

/** A request's parameter, as much of it as a flag needs. */
export interface RequestField {
  name: string;
  kind: FlagKind;
  required: boolean;
  description: string;
  defaultsToCurrentFolder?: boolean | undefined;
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
  // The client sets these itself.
  delete properties.upload;
  delete properties.uploaded_tips;
  delete properties.untruncated;
  return Object.entries(properties as Record<string, JsonSchema>).map(([name, json]) => ({
    name,
    kind: flagKind(json, request.shape[name]),
    required: required.includes(name),
    description: json.description ?? "",
    choices: json.enum?.map(String),
  }));
}

/** Their schemas leave `repo_path` optional only because `repo_url` may stand for it. */
const NEED_A_REPOSITORY: OperationName[] = [
  "delegate_task",
  "dispatch_start",
  "onboard_repository",
  "cleanup_merged",
  "mine_evaluation",
  "run_evaluation",
];

export function listRequestFields(operation: OperationName): RequestField[] {
  return listSchemaFields(publicApi[operation].request).map((field) =>
    field.name === "repo_path" && NEED_A_REPOSITORY.includes(operation) ? { ...field, required: true } : field,
  );
}

/** Parameters that may be long, and so can also come from a file. */
export const FIELDS_READABLE_FROM_FILE = ["task", "prompt"];

/** Switches that may be on unless they are turned off. */
const ON_BY_DEFAULT = [
  "branches",
  "use_executor_guide",
  "allow_base_failures",
  "pull_request",
  "push",
  "publish_failed",
];

export const toFlagName = (name: string): string => `--${name.replaceAll("_", "-")}`;

/** Reads one occurrence of a flag; undefined if it is not what `hint` says. */
interface FlagParser {
  placeholder: string;
  hint?: string;
  read(text: string, earlier: unknown): unknown;
}

function readPair(text: string, earlier: unknown): unknown {
  const at = text.indexOf("=");
  return at > 0 ? { ...(earlier as object), [text.slice(0, at)]: text.slice(at + 1) } : undefined;
}

function readJsonOrText(text: string): unknown {
  const value = parseJson(text);
  return value === undefined ? text : value;
}

const FLAG_PARSERS: Record<Exclude<FlagKind, "switch" | "switch-or-number">, FlagParser> = {
  text: { placeholder: "text", read: (text) => text },
  "text-or-off": { placeholder: "text", read: (text) => text },
  number: {
    placeholder: "number",
    hint: "a number",
    read: (text) => (/^-?\d*\.?\d+(e\d{1,2})?$/i.test(text) ? Number(text) : undefined),
  },
  duration: {
    placeholder: "duration",
    hint: "a duration such as 45s, 20m or 2h, or a number of minutes",
    read: (text) =>
      parseDurationMs(addDefaultMinutesUnit(text)) === undefined ? undefined : addDefaultMinutesUnit(text),
  },
  list: { placeholder: "item", read: (text, earlier = []) => [...(earlier as string[]), text] },
  pairs: { placeholder: "NAME=VALUE", hint: "NAME=VALUE", read: readPair },
  json: { placeholder: "json", read: readJsonOrText },
};

/** A field's description is written for the API, so its help names commands and flags instead. */
function helpText({ description }: RequestField): string {
  return description
    .replace("list_models", "`agentbox models`")
    .replace("dispatch_options", "`agentbox dispatch options`")
    .replace("false for none", "--no-checks for none");
}

function optionsFor(field: RequestField, overridesFile: boolean): Option[] {
  const { name, kind, choices } = field;
  const description = helpText(field);
  const flag = toFlagName(name);
  if (name === "repo_path") {
    const usual = "The repository or a folder in it (default: the current folder)";
    const help =
      field.required || overridesFile || field.defaultsToCurrentFolder
        ? usual
        : description.replace("; an absolute path", "");
    return [new Option("--repo, --repo-path <folder>", help)];
  }
  if (name === "json_schema") {
    return [new Option(`${flag} <json-or-file>`, description).argParser(readJsonOrText)];
  }
  const off = new Option(`--no-${flag.slice(2)}`, `Turn off ${flag}`);
  if (kind === "switch") {
    const on = new Option(flag, description);
    return overridesFile || ON_BY_DEFAULT.includes(name) ? [on, off] : [on];
  }
  const { placeholder, hint, read } = FLAG_PARSERS[kind === "switch-or-number" ? "number" : kind];
  const operand = kind === "switch-or-number" ? `[${placeholder}]` : `<${placeholder}>`;
  const repeats = kind === "list" || kind === "pairs";
  const option = new Option(`${flag} ${operand}`, repeats ? `${description} (repeatable)` : description);
  if (choices) return [option.choices(choices)];
  option.argParser((text, earlier) => {
    const value = read(text, earlier);
    if (value === undefined) throw new AgentboxError("invalid_request", `${flag} must be ${hint}.`);
    return value;
  });
  if (kind === "text-or-off") return [option, off];
  if (!FIELDS_READABLE_FROM_FILE.includes(name)) return [option];
  return [option, new Option(`${flag}-file <file>`, `Read the ${name} from a file; - is stdin`)];
}

/**
 * Adds a flag for each field, and returns a function that gives those that were set, by parameter name.
 * `overridesFile` is for flags that replace a file's values, where any switch may need turning off.
 */
export function addRequestFlags(
  command: Command,
  fields: RequestField[],
  { overridesFile = false } = {},
): () => Record<string, unknown> {
  const options = fields.flatMap((field) => optionsFor(field, overridesFile));
  for (const option of options) command.addOption(option);
  return () => {
    const values = options
      .filter((option) => !option.negate)
      .map((option) => [option.name().replaceAll("-", "_"), command.getOptionValue(option.attributeName())]);
    return Object.fromEntries(values.filter(([, value]) => value !== undefined));
  };
}

import type { WireProtocol } from "../../config/models.js";
import { isObject, type JsonObject } from "../../util/json.js";
import { isFromModel } from "../protocols/responses/input.js";
import type { ScriptedCall } from "./script-file.js";

/** All that a script needs to know of a request. */
export interface ScriptRequest {
  stream: boolean;
  /** How often the model has spoken so far. */
  turnsTaken: number;
  /** The call that the request leaves no choice about, as when an agent asks for a session's title. */
  forcedCall: ScriptedCall | undefined;
}

const PLACEHOLDERS: JsonObject = { string: "Scripted", number: 0, integer: 0, boolean: false, array: [], null: null };

/** A small value of the type that a schema asks for. */
function placeholderFor(schema: unknown): unknown {
  if (!isObject(schema)) return {};
  if (Array.isArray(schema.enum)) return schema.enum[0];
  const [type] = [schema.type].flat();
  if (typeof type === "string" && Object.hasOwn(PLACEHOLDERS, type)) return PLACEHOLDERS[type];
  const properties = Object.entries(isObject(schema.properties) ? schema.properties : {});
  return Object.fromEntries(properties.map(([name, property]) => [name, placeholderFor(property)]));
}

/** Chat Completions nests what the other protocols keep beside `type`. */
function unwrap(value: JsonObject): JsonObject {
  const inner = value.function ?? value.custom;
  return isObject(inner) ? inner : value;
}

function forcedCallOf(body: JsonObject): ScriptRequest["forcedCall"] {
  const tools = ((body.tools ?? []) as JsonObject[]).map(unwrap);
  const choice = isObject(body.tool_choice) ? unwrap(body.tool_choice) : { type: body.tool_choice };
  const onlyOne = tools.length === 1 && (choice.type === "required" || choice.type === "any");
  const tool = onlyOne ? tools[0] : tools.find(({ name }) => name === choice.name);
  if (typeof tool?.name !== "string") return undefined;
  const input = placeholderFor(tool.parameters ?? tool.input_schema);
  return { name: tool.name, input: isObject(input) ? input : {} };
}

/** Reads a body that the gateway itself has built. */
export function readScriptRequest(protocol: WireProtocol, json: string): ScriptRequest {
  const body = JSON.parse(json) as JsonObject;
  const spoken =
    protocol === "responses"
      ? (body.input as JsonObject[]).map(isFromModel)
      : (body.messages as JsonObject[]).map(({ role }) => role === "assistant");
  return {
    stream: body.stream === true,
    // The model's entries in a row are one turn.
    turnsTaken: spoken.filter((byModel, index) => byModel && !spoken[index - 1]).length,
    forcedCall: forcedCallOf(body),
  };
}

import { isObject, isWithinNestingDepth, type JsonObject, parseJson } from "../../util/json.js";
import { GatewayError } from "../gateway-error.js";

/** The request's depth check does not see JSON inside a string, and deep JSON overflows the stack when serialised. */
const MAX_DEPTH = 100;

/** The request's size check does not count those values either. No context window holds this many. */
const MAX_JSON_VALUES = 500_000;

/** Refuses a history whose arguments would take long enough to parse to stall other tasks. */
export function checkToolArgumentsSize(texts: string[]): void {
  if (texts.reduce((sum, { length }) => sum + length, 0) <= MAX_JSON_VALUES) return;
  let values = 0;
  for (const text of texts) {
    for (const delimiter of ",[{") {
      for (let at = text.indexOf(delimiter); at >= 0; at = text.indexOf(delimiter, at + 1)) {
        if (++values > MAX_JSON_VALUES)
          throw new GatewayError("invalid", "The request's tool calls hold too many JSON values.");
      }
    }
  }
}

/** A call's arguments as text. Some servers send the object itself. */
export function toolArgumentsToText(value: unknown): string {
  return typeof value === "string" ? value : value === undefined || value === null ? "" : JSON.stringify(value);
}

function asShallowObject(value: unknown): JsonObject | undefined {
  return isObject(value) && isWithinNestingDepth(value, MAX_DEPTH) ? value : undefined;
}

/** Parses a tool call's arguments. Empty text counts as an empty object, and some models encode the JSON twice. */
export function parseToolArguments(text: string): JsonObject | undefined {
  const value = text.trim() ? parseJson(text) : null;
  return value === null ? {} : asShallowObject(typeof value === "string" ? parseJson(value) : value);
}

/** Always gives an object. Broken arguments are wrapped in one, so that the model sees its mistake. */
export function toolArgumentsAsObject(text: string): JsonObject {
  return parseToolArguments(text) ?? { INVALID_JSON: text };
}

/** The same as JSON text, unchanged if it was valid. Servers that render a chat template parse it. */
export function toolArgumentsAsJson(text: string): string {
  return asShallowObject(parseJson(text)) ? text : JSON.stringify(toolArgumentsAsObject(text));
}

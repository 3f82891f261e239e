import { isObject, type JsonObject, parseJson } from "../../util/json.js";
import { GatewayError } from "../gateway-error.js";

/** JSON inside a string escapes the check of the request's depth, and would overflow the stack when written again. */
const MAX_DEPTH = 100;

/** Nor are its values counted. Far more commas and brackets than any context window holds. */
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

function nestsWithin(value: unknown, depth: number): boolean {
  if (typeof value !== "object" || value === null) return true;
  return depth > 0 && Object.values(value).every((child) => nestsWithin(child, depth - 1));
}

/** A call's arguments as text. Some servers send the object itself. */
export function toolArgumentsToText(value: unknown): string {
  return typeof value === "string" ? value : value === undefined || value === null ? "" : JSON.stringify(value);
}

function asShallowObject(value: unknown): JsonObject | undefined {
  return isObject(value) && nestsWithin(value, MAX_DEPTH) ? value : undefined;
}

/** The object that a call's arguments mean: none at all is an empty one, and some models encode theirs twice. */
export function parseToolArguments(text: string): JsonObject | undefined {
  const value = text.trim() ? parseJson(text) : null;
  return value === null ? {} : asShallowObject(typeof value === "string" ? parseJson(value) : value);
}

/** Where only an object will do, broken arguments go inside one, so that the model gets to see its mistake. */
export function toolArgumentsAsObject(text: string): JsonObject {
  return parseToolArguments(text) ?? { INVALID_JSON: text };
}

/** The same as JSON text, unchanged if it was sound. Servers that render a chat template parse it. */
export function toolArgumentsAsJson(text: string): string {
  return asShallowObject(parseJson(text)) ? text : JSON.stringify(toolArgumentsAsObject(text));
}

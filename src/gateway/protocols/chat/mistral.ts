import { createHash } from "node:crypto";
import { type JsonObject, objectsInArray } from "../../../util/json.js";

const CALL_ID = /^[A-Za-z0-9]{9}$/;
const ANSWER_TO_RESULTS = { role: "assistant", content: "I have read the results." };
const GO_ON = { role: "user", content: "Go on." };

/** The same id on every turn, so that the prompt's prefix stays cached. */
function toCallId(id: string): string {
  if (CALL_ID.test(id)) return id;
  return createHash("sha256").update(id).digest("base64").replace(/\W/g, "").slice(0, 9);
}

/** What must stand between a history and a further message from the user. */
export function fillerTurnsAfterToolResult(history: JsonObject[]): JsonObject[] {
  return history.at(-1)?.role === "tool" ? [ANSWER_TO_RESULTS] : [];
}

/**
 * Mistral refuses call ids of any other form than its own, an empty assistant message, a user message straight after
 * a tool's, and a history that ends with the assistant.
 */
export function toMistralHistory(given: JsonObject[]): JsonObject[] {
  const history: JsonObject[] = [];
  for (const message of given) {
    const calls = objectsInArray(message.tool_calls);
    if (message.role === "assistant" && calls.length === 0 && !message.content) continue;
    for (const call of calls) call.id = toCallId(call.id as string);
    if (message.role === "tool") message.tool_call_id = toCallId(message.tool_call_id as string);
    if (message.role === "user") history.push(...fillerTurnsAfterToolResult(history));
    history.push(message);
  }
  return history.at(-1)?.role === "assistant" ? [...history, GO_ON] : history;
}

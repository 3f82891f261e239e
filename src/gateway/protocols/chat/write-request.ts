import type { JsonObject } from "../../../util/json.js";
import { type Content, type Conversation, isContent, isImage, type Part, textOf } from "../conversation.js";
import { dataUrl, effortOf, formatFields, PDF_NAME } from "../openai/neutral.js";
import { isCallSignature } from "../seal.js";
import { signedWith } from "./gemini.js";
import { contentOf } from "./history.js";

const MAX_STOPS = 4;

function writePart(part: Content): JsonObject {
  if (part.type === "text") return { type: "text", text: part.text };
  return isImage(part)
    ? { type: "image_url", image_url: { url: dataUrl(part) } }
    : { type: "file", file: { file_data: dataUrl(part), filename: PDF_NAME } };
}

function userMessages(parts: Part[]): JsonObject[] {
  const messages: JsonObject[] = parts
    .filter((part) => part.type === "result")
    .map(({ id, content }) => ({ role: "tool", tool_call_id: id, content: contentOf(content.map(writePart)) }));
  const said = parts.filter(isContent);
  return said.length > 0 ? [...messages, { role: "user", content: contentOf(said.map(writePart)) }] : messages;
}

function assistantMessage(parts: Part[]): JsonObject {
  const message: JsonObject = { role: "assistant", content: textOf(parts) };
  const signatures = new Map<unknown, string | undefined>();
  for (const seal of parts.filter((part) => part.type === "seal")) {
    const field = seal.place === "reasoning" ? "reasoning" : "reasoning_content";
    if (isCallSignature(seal)) signatures.set(seal.place, seal.signature);
    else message[field] = (message[field] ?? "") + seal.text;
  }
  message.tool_calls = parts
    .filter((part) => part.type === "call")
    .map(({ id, name, input }) => ({
      id,
      type: "function",
      function: { name, arguments: input },
      extra_content: signedWith(signatures.get(id)),
    }));
  // Some servers refuse empty text beside calls.
  message.content ||= undefined;
  return message;
}

export function writeRequest(conversation: Conversation): JsonObject {
  const { system, turns, tools, toolChoice: choice, format, stop } = conversation;
  const jsonSchema = format?.schema && { type: "json_schema", json_schema: formatFields(format) };
  return {
    messages: [
      ...(system.length > 0 ? [{ role: "system", content: system.join("\n\n") }] : []),
      ...turns.flatMap(({ role, parts }) => (role === "user" ? userMessages(parts) : assistantMessage(parts))),
    ],
    tools: tools.map(({ name, description, schema, strict }) => ({
      type: "function",
      function: { name, description, parameters: schema, strict: strict || undefined },
    })),
    tool_choice: typeof choice === "object" ? { type: "function", function: { name: choice.name } } : choice,
    parallel_tool_calls: conversation.parallelCalls === false ? false : undefined,
    response_format: format && (jsonSchema ?? { type: "json_object" }),
    reasoning_effort: effortOf(conversation.effort),
    temperature: conversation.temperature,
    top_p: conversation.topP,
    stop: stop?.length ? stop.slice(0, MAX_STOPS) : undefined,
    max_tokens: conversation.outputLimit,
    stream: conversation.stream,
  };
}

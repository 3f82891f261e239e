import type { JsonObject } from "../../../util/json.js";
import {
  type ContentPart,
  type Conversation,
  isContentPart,
  isImage,
  joinTextParts,
  type TurnPart,
} from "../conversation.js";
import { DEFAULT_PDF_FILENAME, toDataUrl, toOpenAiEffort, writeOutputFormat } from "../openai/conversation-mapping.js";
import { isToolCallSignature } from "../reasoning-block.js";
import { thoughtSignatureField } from "./gemini.js";
import { toChatContent } from "./normalise-history.js";

const MAX_STOPS = 4;

function writePart(part: ContentPart): JsonObject {
  if (part.type === "text") return { type: "text", text: part.text };
  return isImage(part)
    ? { type: "image_url", image_url: { url: toDataUrl(part) } }
    : { type: "file", file: { file_data: toDataUrl(part), filename: DEFAULT_PDF_FILENAME } };
}

function userMessages(parts: TurnPart[]): JsonObject[] {
  const messages: JsonObject[] = parts
    .filter((part) => part.type === "result")
    .map(({ id, content }) => ({ role: "tool", tool_call_id: id, content: toChatContent(content.map(writePart)) }));
  const contents = parts.filter(isContentPart);
  return contents.length > 0
    ? [...messages, { role: "user", content: toChatContent(contents.map(writePart)) }]
    : messages;
}

function assistantMessage(parts: TurnPart[]): JsonObject {
  const message: JsonObject = { role: "assistant", content: joinTextParts(parts) };
  const signatures = new Map<unknown, string | undefined>();
  for (const reasoning of parts.filter((part) => part.type === "reasoning_block")) {
    const field = reasoning.place === "reasoning" ? "reasoning" : "reasoning_content";
    if (isToolCallSignature(reasoning)) signatures.set(reasoning.place, reasoning.signature);
    else message[field] = (message[field] ?? "") + reasoning.text;
  }
  message.tool_calls = parts
    .filter((part) => part.type === "call")
    .map(({ id, name, input }) => ({
      id,
      type: "function",
      function: { name, arguments: input },
      extra_content: thoughtSignatureField(signatures.get(id)),
    }));
  // Some servers refuse empty text beside calls.
  message.content ||= undefined;
  return message;
}

export function writeChatRequest(conversation: Conversation): JsonObject {
  const { system, turns, tools, toolChoice: choice, format, stop } = conversation;
  const jsonSchema = format?.schema && { type: "json_schema", json_schema: writeOutputFormat(format) };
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
    reasoning_effort: toOpenAiEffort(conversation.effort),
    temperature: conversation.temperature,
    top_p: conversation.topP,
    stop: stop?.length ? stop.slice(0, MAX_STOPS) : undefined,
    max_tokens: conversation.outputLimit,
    stream: conversation.stream,
  };
}

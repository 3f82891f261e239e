import { isObject, type JsonObject, objectOrEmpty, objectsInArray, stringOrEmpty } from "../../../util/json.js";
import type { RequestRemovalCounts } from "../allow-list.js";
import {
  type ContentPart,
  isContentPart,
  isImage,
  joinTextParts,
  type NeutralRequest,
  type Turn,
  type TurnPart,
  textPart,
} from "../neutral-form.js";
import {
  DEFAULT_PDF_FILENAME,
  readOpenAiContent,
  readOpenAiTool,
  readOutputFormat,
  toDataUrl,
  toOpenAiEffort,
  writeOutputFormat,
} from "../openai/translate-request.js";
import type { TargetModel } from "../protocol-interface.js";
import { decodeReasoningBlocks, isToolCallSignature } from "../reasoning-block.js";
import { readThoughtSignature, thoughtSignatureField } from "./gemini.js";
import { isSystemMessage, toChatContent } from "./normalise-history.js";
import { reasoningFields } from "./reasoning-details.js";
import { chatToolName, filterChatRequest } from "./sanitise-request.js";

function readCall(call: JsonObject): TurnPart {
  const input = stringOrEmpty(objectOrEmpty(call.function).arguments ?? objectOrEmpty(call.custom).input);
  const kind = call.type === "custom" ? "freeform" : "function";
  return { type: "call", kind, id: call.id as string, name: chatToolName(call), input };
}

function readMessage(message: JsonObject): Turn {
  const content = readOpenAiContent(message.content);
  if (message.role === "tool") {
    return { role: "user", parts: [{ type: "result", id: message.tool_call_id as string, content }] };
  }
  if (message.role !== "assistant") return { role: "user", parts: content };
  const calls = objectsInArray(message.tool_calls);
  const [opening = [], ...later] = calls.map((call) => decodeReasoningBlocks(readThoughtSignature(call)));
  const withReasoning = calls.flatMap((call, index) => [...(later[index - 1] ?? []), readCall(call)]);
  const refusal = textPart(stringOrEmpty(message.refusal));
  return { role: "assistant", parts: [...opening, ...content, refusal, ...withReasoning] };
}

export function chatToNeutral(body: unknown, target: TargetModel, removed: RequestRemovalCounts): NeutralRequest {
  const { head, history, asked, stream, wantsUsage } = filterChatRequest(body, target, removed);
  const first = history.findIndex((message) => !isSystemMessage(message));
  const instructions = history.splice(0, first < 0 ? history.length : first);
  const { tool_choice: choice, stop } = head;
  const format = objectOrEmpty(head.response_format);
  return {
    system: instructions.map(({ content }) => joinTextParts(readOpenAiContent(content))),
    turns: history.map(readMessage),
    tools: objectsInArray(head.tools).map((tool) =>
      readOpenAiTool(tool.type, objectOrEmpty(tool.function ?? tool.custom)),
    ),
    toolChoice: isObject(choice) ? { name: chatToolName(choice) } : (choice as NeutralRequest["toolChoice"]),
    parallelCalls: head.parallel_tool_calls as boolean | undefined,
    format: readOutputFormat(format.type, objectOrEmpty(format.json_schema)),
    effort: head.reasoning_effort as string | undefined,
    temperature: head.temperature as number | undefined,
    topP: head.top_p as number | undefined,
    stop: typeof stop === "string" ? [stop] : (stop as string[] | undefined),
    outputLimit: asked,
    stream: stream === true,
    wantsUsage,
  };
}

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
  const blocks = parts.filter((part) => part.type === "reasoning_block");
  const reasoning = reasoningFields(blocks.filter((block) => !isToolCallSignature(block)));
  const message: JsonObject = { role: "assistant", content: joinTextParts(parts), ...reasoning };
  const signatures = new Map(blocks.filter(isToolCallSignature).map(({ place, signature }) => [place, signature]));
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

export function neutralToChat(conversation: NeutralRequest, target: TargetModel): JsonObject {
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
    reasoning_effort: toOpenAiEffort(conversation.effort, target),
    temperature: conversation.temperature,
    top_p: conversation.topP,
    stop: stop?.length ? stop.slice(0, MAX_STOPS) : undefined,
    max_tokens: conversation.outputLimit,
    stream: conversation.stream,
  };
}

import { isObject, type JsonObject, objectOf, objectsOf, stringOf } from "../../../util/json.js";
import type { RemovedCounts } from "../allow-list.js";
import { type Conversation, type ConversationTurn, joinTextParts, type TurnPart, textPart } from "../conversation.js";
import { readOpenAiContent, readOpenAiTool, readOutputFormat } from "../openai/conversation-mapping.js";
import type { TargetModel } from "../protocol.js";
import { decodeReasoningBlocks } from "../reasoning-block.js";
import { readThoughtSignature } from "./gemini.js";
import { isSystemMessage } from "./normalise-history.js";
import { chatToolName, filterChatRequest } from "./sanitise-request.js";

function readCall(call: JsonObject): TurnPart {
  const input = stringOf(objectOf(call.function).arguments ?? objectOf(call.custom).input);
  const kind = call.type === "custom" ? "freeform" : "function";
  return { type: "call", kind, id: call.id as string, name: chatToolName(call), input };
}

function readMessage(message: JsonObject): ConversationTurn {
  const content = readOpenAiContent(message.content);
  if (message.role === "tool") {
    return { role: "user", parts: [{ type: "result", id: message.tool_call_id as string, content }] };
  }
  if (message.role !== "assistant") return { role: "user", parts: content };
  const calls = objectsOf(message.tool_calls);
  const reasoningBlocks = calls.flatMap((call) => decodeReasoningBlocks(readThoughtSignature(call)));
  const refusal = textPart(stringOf(message.refusal));
  return { role: "assistant", parts: [...reasoningBlocks, ...content, refusal, ...calls.map(readCall)] };
}

export function readChatRequest(body: unknown, target: TargetModel, removed: RemovedCounts): Conversation {
  const { head, history, asked, stream, wantsUsage } = filterChatRequest(body, target, removed);
  const first = history.findIndex((message) => !isSystemMessage(message));
  const instructions = history.splice(0, first < 0 ? history.length : first);
  const { tool_choice: choice, stop } = head;
  const format = objectOf(head.response_format);
  return {
    system: instructions.map(({ content }) => joinTextParts(readOpenAiContent(content))),
    turns: history.map(readMessage),
    tools: objectsOf(head.tools).map((tool) => readOpenAiTool(tool.type, objectOf(tool.function ?? tool.custom))),
    toolChoice: isObject(choice) ? { name: chatToolName(choice) } : (choice as Conversation["toolChoice"]),
    parallelCalls: head.parallel_tool_calls as boolean | undefined,
    format: readOutputFormat(format.type, objectOf(format.json_schema)),
    effort: head.reasoning_effort as string | undefined,
    temperature: head.temperature as number | undefined,
    topP: head.top_p as number | undefined,
    stop: typeof stop === "string" ? [stop] : (stop as string[] | undefined),
    outputLimit: asked,
    stream: stream === true,
    wantsUsage,
  };
}

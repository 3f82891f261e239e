import { isObject, type JsonObject, objectOf, objectsOf, stringOf } from "../../../util/json.js";
import type { RemovedCounts } from "../allow-list.js";
import {
  type Conversation,
  type ConversationTurn,
  joinTextParts,
  type ToolDefinition,
  textPart,
} from "../conversation.js";
import { readOpenAiContent, readOpenAiTool, readOutputFormat } from "../openai/conversation-mapping.js";
import type { TargetModel } from "../protocol.js";
import { decodeReasoningBlocks } from "../reasoning-block.js";
import { readToolCallItem, TOOL_SEARCH_NAME } from "./read-reply.js";
import { filterResponsesRequest } from "./sanitise-request.js";

function readTools(holder: JsonObject): ToolDefinition[] {
  return objectsOf(holder.tools).flatMap((tool): ToolDefinition[] => {
    if (tool.type === "namespace") return readTools(tool).map((each) => ({ ...each, namespace: tool.name as string }));
    const read = readOpenAiTool(tool.type, tool);
    return [tool.type === "tool_search" ? { ...read, kind: "search", name: TOOL_SEARCH_NAME } : read];
  });
}

function readItem(item: JsonObject): ConversationTurn {
  const call = readToolCallItem(item);
  if (call) return { role: "assistant", parts: [call] };
  if (item.type === "reasoning") return { role: "assistant", parts: decodeReasoningBlocks(item.encrypted_content) };
  if (item.role)
    return { role: item.role === "assistant" ? "assistant" : "user", parts: readOpenAiContent(item.content) };
  // What a search finds joins the request's tools.
  const found = item.tools && readTools(item).map(({ name }) => name);
  const content = found ? [textPart(`Tools found: ${JSON.stringify(found)}`)] : readOpenAiContent(item.output);
  return { role: "user", parts: [{ type: "result", id: item.call_id as string, content }] };
}

export function readResponsesRequest(body: unknown, target: TargetModel, removed: RemovedCounts): Conversation {
  const { head, history, asked, stream } = filterResponsesRequest(body, target, removed);
  const items = history.filter(({ type }) => type !== "additional_tools");
  const first = items.findIndex(({ role }) => role !== "system" && role !== "developer");
  const instructions = items.splice(0, first < 0 ? items.length : first);
  const choice = head.tool_choice;
  const format = objectOf(objectOf(head.text).format);
  return {
    system: [
      stringOf(head.instructions),
      ...instructions.map(({ content }) => joinTextParts(readOpenAiContent(content))),
    ],
    turns: items.map(readItem),
    tools: [head, ...history].flatMap(readTools),
    toolChoice: isObject(choice) ? { name: choice.name as string } : (choice as Conversation["toolChoice"]),
    parallelCalls: head.parallel_tool_calls as boolean | undefined,
    format: readOutputFormat(format.type, format),
    effort: objectOf(head.reasoning).effort as string | undefined,
    temperature: head.temperature as number | undefined,
    topP: head.top_p as number | undefined,
    outputLimit: asked,
    stream: stream === true,
    wantsUsage: true,
  };
}

import { isObject, type JsonObject, objectOf, objectsOf, stringOf } from "../../../util/json.js";
import type { Removed } from "../allow-list.js";
import { type Conversation, type Tool, type Turn, textOf, textPart } from "../conversation.js";
import { readContent, readFormat, readTool } from "../openai/neutral.js";
import type { Target } from "../protocol.js";
import { unpackSeals } from "../seal.js";
import { readCall, SEARCH_TOOL } from "./read-reply.js";
import { build } from "./request.js";

function readTools(holder: JsonObject): Tool[] {
  return objectsOf(holder.tools).flatMap((tool): Tool[] => {
    if (tool.type === "namespace") return readTools(tool).map((each) => ({ ...each, namespace: tool.name as string }));
    const read = readTool(tool.type, tool);
    return [tool.type === "tool_search" ? { ...read, kind: "search", name: SEARCH_TOOL } : read];
  });
}

function readItem(item: JsonObject): Turn {
  const call = readCall(item);
  if (call) return { role: "assistant", parts: [call] };
  if (item.type === "reasoning") return { role: "assistant", parts: unpackSeals(item.encrypted_content) };
  if (item.role) return { role: item.role === "assistant" ? "assistant" : "user", parts: readContent(item.content) };
  // What a search finds joins the request's tools.
  const found = item.tools && readTools(item).map(({ name }) => name);
  const content = found ? [textPart(`Tools found: ${JSON.stringify(found)}`)] : readContent(item.output);
  return { role: "user", parts: [{ type: "result", id: item.call_id as string, content }] };
}

export function readRequest(body: unknown, target: Target, removed: Removed): Conversation {
  const { head, history, asked, stream } = build(body, target, removed);
  const items = history.filter(({ type }) => type !== "additional_tools");
  const first = items.findIndex(({ role }) => role !== "system" && role !== "developer");
  const instructions = items.splice(0, first < 0 ? items.length : first);
  const choice = head.tool_choice;
  const format = objectOf(objectOf(head.text).format);
  return {
    system: [stringOf(head.instructions), ...instructions.map(({ content }) => textOf(readContent(content)))],
    turns: items.map(readItem),
    tools: [head, ...history].flatMap(readTools),
    toolChoice: isObject(choice) ? { name: choice.name as string } : (choice as Conversation["toolChoice"]),
    parallelCalls: head.parallel_tool_calls as boolean | undefined,
    format: readFormat(format.type, format),
    effort: objectOf(head.reasoning).effort as string | undefined,
    temperature: head.temperature as number | undefined,
    topP: head.top_p as number | undefined,
    outputLimit: asked,
    stream: stream === true,
    wantsUsage: true,
  };
}

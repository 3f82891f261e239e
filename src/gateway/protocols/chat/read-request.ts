import { isObject, type JsonObject, objectOf, objectsOf, stringOf } from "../../../util/json.js";
import type { Removed } from "../allow-list.js";
import { type Conversation, type Part, type Turn, textOf, textPart } from "../conversation.js";
import { readContent, readFormat, readTool } from "../openai/neutral.js";
import type { Target } from "../protocol.js";
import { unpackSeals } from "../seal.js";
import { signatureOf } from "./gemini.js";
import { isInstruction } from "./history.js";
import { build, nameOf } from "./request.js";

function readCall(call: JsonObject): Part {
  const input = stringOf(objectOf(call.function).arguments ?? objectOf(call.custom).input);
  const kind = call.type === "custom" ? "freeform" : "function";
  return { type: "call", kind, id: call.id as string, name: nameOf(call), input };
}

function readMessage(message: JsonObject): Turn {
  const content = readContent(message.content);
  if (message.role === "tool") {
    return { role: "user", parts: [{ type: "result", id: message.tool_call_id as string, content }] };
  }
  if (message.role !== "assistant") return { role: "user", parts: content };
  const calls = objectsOf(message.tool_calls);
  const seals = calls.flatMap((call) => unpackSeals(signatureOf(call)));
  const refusal = textPart(stringOf(message.refusal));
  return { role: "assistant", parts: [...seals, ...content, refusal, ...calls.map(readCall)] };
}

export function readRequest(body: unknown, target: Target, removed: Removed): Conversation {
  const { head, history, asked, stream, wantsUsage } = build(body, target, removed);
  const first = history.findIndex((message) => !isInstruction(message));
  const instructions = history.splice(0, first < 0 ? history.length : first);
  const { tool_choice: choice, stop } = head;
  const format = objectOf(head.response_format);
  return {
    system: instructions.map(({ content }) => textOf(readContent(content))),
    turns: history.map(readMessage),
    tools: objectsOf(head.tools).map((tool) => readTool(tool.type, objectOf(tool.function ?? tool.custom))),
    toolChoice: isObject(choice) ? { name: nameOf(choice) } : (choice as Conversation["toolChoice"]),
    parallelCalls: head.parallel_tool_calls as boolean | undefined,
    format: readFormat(format.type, objectOf(format.json_schema)),
    effort: head.reasoning_effort as string | undefined,
    temperature: head.temperature as number | undefined,
    topP: head.top_p as number | undefined,
    stop: typeof stop === "string" ? [stop] : (stop as string[] | undefined),
    outputLimit: asked,
    stream: stream === true,
    wantsUsage,
  };
}

import { isObject, type JsonObject, objectOrEmpty, objectsInArray, stringOrEmpty } from "../../../util/json.js";
import type { RequestRemovalCounts } from "../allow-list.js";
import { neverReasons, traitsOf } from "../fit-request-to-model.js";
import {
  type ContentPart,
  isContentPart,
  isImage,
  joinTextParts,
  type NeutralRequest,
  type ToolDefinition,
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
import { decodeReasoningBlocks, type ReasoningBlock } from "../reasoning-block.js";
import { toolArgumentsAsJson } from "../tool-arguments.js";
import { readToolCallItem, TOOL_SEARCH_NAME } from "./read-reply.js";
import { assistantTextItem, filterResponsesRequest } from "./sanitise-request.js";

function readTools(holder: JsonObject): ToolDefinition[] {
  return objectsInArray(holder.tools).flatMap((tool): ToolDefinition[] => {
    if (tool.type === "namespace") return readTools(tool).map((each) => ({ ...each, namespace: tool.name as string }));
    const read = readOpenAiTool(tool.type, tool);
    return [tool.type === "tool_search" ? { ...read, kind: "search", name: TOOL_SEARCH_NAME } : read];
  });
}

function readItem(item: JsonObject): Turn {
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

export function responsesToNeutral(body: unknown, target: TargetModel, removed: RequestRemovalCounts): NeutralRequest {
  const { head, history, asked, stream } = filterResponsesRequest(body, target, removed);
  const items = history.filter(({ type }) => type !== "additional_tools");
  const first = items.findIndex(({ role }) => role !== "system" && role !== "developer");
  const instructions = items.splice(0, first < 0 ? items.length : first);
  const choice = head.tool_choice;
  const format = objectOrEmpty(objectOrEmpty(head.text).format);
  return {
    system: [
      stringOrEmpty(head.instructions),
      ...instructions.map(({ content }) => joinTextParts(readOpenAiContent(content))),
    ],
    turns: items.map(readItem),
    tools: [head, ...history].flatMap(readTools),
    toolChoice: isObject(choice) ? { name: choice.name as string } : (choice as NeutralRequest["toolChoice"]),
    parallelCalls: head.parallel_tool_calls as boolean | undefined,
    format: readOutputFormat(format.type, format),
    effort: objectOrEmpty(head.reasoning).effort as string | undefined,
    temperature: head.temperature as number | undefined,
    topP: head.top_p as number | undefined,
    outputLimit: asked,
    stream: stream === true,
    wantsUsage: true,
  };
}

const MIN_OUTPUT_LIMIT = 16;

export function reasoningSummaryParts(text: string): JsonObject[] {
  return text ? [{ type: "summary_text", text }] : [];
}

function writeContent(part: ContentPart): JsonObject {
  if (part.type === "text") return { type: "input_text", text: part.text };
  return isImage(part)
    ? { type: "input_image", image_url: toDataUrl(part), detail: "auto" }
    : { type: "input_file", file_data: toDataUrl(part), filename: DEFAULT_PDF_FILENAME };
}

/** OpenAI takes encrypted reasoning without its id. Servers that do not encrypt want the id and the text. */
function reasoningItem({ text, data, place }: ReasoningBlock): JsonObject {
  if (data) return { type: "reasoning", summary: reasoningSummaryParts(text), encrypted_content: data };
  return { type: "reasoning", id: place, summary: [], content: [{ type: "reasoning_text", text }] };
}

function writePart(part: TurnPart): JsonObject {
  switch (part.type) {
    case "reasoning_block":
      return reasoningItem(part);
    case "call":
      return { type: "function_call", call_id: part.id, name: part.name, arguments: toolArgumentsAsJson(part.input) };
    case "result": {
      const plain = part.content.every(({ type }) => type === "text");
      const output = plain ? joinTextParts(part.content) : part.content.map(writeContent);
      return { type: "function_call_output", call_id: part.id, output };
    }
    default:
      return assistantTextItem(joinTextParts([part]));
  }
}

function writeTurn({ role, parts }: Turn): JsonObject[] {
  if (role === "assistant") return parts.map(writePart);
  const content = parts.filter(isContentPart).map(writeContent);
  const results = parts.filter((part) => !isContentPart(part)).map(writePart);
  return content.length > 0 ? [...results, { type: "message", role, content }] : results;
}

export function neutralToResponses(conversation: NeutralRequest, target: TargetModel): JsonObject {
  const { system, toolChoice: choice, format, effort, outputLimit } = conversation;
  const jsonSchema = format?.schema && {
    type: "json_schema",
    ...writeOutputFormat(format),
    strict: format.strict ?? false,
  };
  return {
    instructions: system.length > 0 ? system.join("\n\n") : undefined,
    input: conversation.turns.flatMap(writeTurn),
    // Unless told otherwise, Responses makes a schema strict, and with that every parameter required.
    tools: conversation.tools.map(({ name, description, schema, strict = false }) => ({
      type: "function",
      name,
      description,
      parameters: schema,
      strict,
    })),
    tool_choice: typeof choice === "object" ? { type: "function", name: choice.name } : choice,
    parallel_tool_calls: conversation.parallelCalls === false ? false : undefined,
    text: format && { format: jsonSchema ?? { type: "json_object" } },
    reasoning: effort && {
      effort: toOpenAiEffort(effort, target),
      summary: conversation.showsReasoning ? "auto" : undefined,
    },
    include: neverReasons(traitsOf(target)) ? undefined : ["reasoning.encrypted_content"],
    temperature: conversation.temperature,
    top_p: conversation.topP,
    max_output_tokens: outputLimit && Math.max(outputLimit, MIN_OUTPUT_LIMIT),
    stream: conversation.stream,
  };
}

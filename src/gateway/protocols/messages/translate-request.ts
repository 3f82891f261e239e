import type { ModelTraits } from "../../../config/model-traits.js";
import { type JsonObject, objectOrEmpty, objectsInArray, stringOrEmpty } from "../../../util/json.js";
import type { RequestRemovalCounts } from "../allow-list.js";
import { traitsOf } from "../fit-request-to-model.js";
import { hideMediaFromTextModel } from "../hide-media.js";
import {
  type ContentPart,
  isImage,
  type NeutralRequest,
  type ToolDefinition,
  type TurnPart,
  textPart,
} from "../neutral-form.js";
import type { TargetModel } from "../protocol-interface.js";
import { decodeReasoningBlocks, type ReasoningBlock } from "../reasoning-block.js";
import { functionToolCall } from "../reply-events.js";
import { toolArgumentsAsObject } from "../tool-arguments.js";
import { effortForThinkingBudget, isThinkingOn } from "./fit-request.js";
import { type AnthropicMessage, toContentBlocks } from "./message-allow-list.js";
import { filterMessagesRequest, requireMaxTokens } from "./sanitise-request.js";

/** Claude Code's first system block differs from prompt to prompt, and would defeat another provider's cache. */
const BILLING_LINE = "x-anthropic-billing-header:";

function blocksIn(content: unknown): JsonObject[] {
  return toContentBlocks((content ?? []) as AnthropicMessage["content"]);
}

function readContent(block: JsonObject): ContentPart[] {
  if (block.type === "text") return [textPart(block.text as string)];
  const { type, media_type, data, content } = objectOrEmpty(block.source);
  const caption = [block.title, block.context].filter(Boolean).map((text) => textPart(text as string));
  if (type === "content") return [...caption, ...blocksIn(content).flatMap(readContent)];
  if (type === "text") return [...caption, textPart(data as string)];
  return [...caption, { type: "media", mediaType: media_type as string, data: data as string }];
}

function readBlock(block: JsonObject): TurnPart | TurnPart[] {
  switch (block.type) {
    case "thinking":
    case "redacted_thinking":
      return decodeReasoningBlocks(block.signature);
    case "tool_use":
      return functionToolCall(block.id as string, block.name as string, JSON.stringify(block.input));
    case "tool_result": {
      const content = blocksIn(block.content).flatMap(readContent);
      // The other protocols have no such flag.
      if (block.is_error) content.unshift(textPart("[The tool reported an error.]"));
      return { type: "result", id: block.tool_use_id as string, content };
    }
    default:
      return readContent(block);
  }
}

/** A tool that Anthropic defines comes without a schema, and no other model knows it. */
function readTool(
  { type, name, description, input_schema }: JsonObject,
  removed: RequestRemovalCounts,
): ToolDefinition[] {
  if (input_schema) return [{ kind: "function", name, description, schema: input_schema } as ToolDefinition];
  removed.add("tool", type);
  return [];
}

function readChoice({ type, name }: JsonObject): NeutralRequest["toolChoice"] {
  if (type === "tool") return { name: stringOrEmpty(name) };
  return type === "any" ? "required" : (type as "auto" | "none" | undefined);
}

export function messagesToNeutral(body: unknown, target: TargetModel, removed: RequestRemovalCounts): NeutralRequest {
  const { fields, history } = filterMessagesRequest(body, removed);
  hideMediaFromTextModel(history, target, removed);
  const choice = objectOrEmpty(fields.tool_choice);
  const thinking = objectOrEmpty(fields.thinking);
  const { effort, format } = objectOrEmpty(fields.output_config);
  return {
    system: blocksIn(fields.system)
      .map(({ text }) => text as string)
      .filter((text) => !text.startsWith(BILLING_LINE) || text.trim().includes("\n")),
    turns: history.map(({ role, content }) => ({ role, parts: toContentBlocks(content).flatMap(readBlock) })),
    tools: objectsInArray(fields.tools).flatMap((tool) => readTool(tool, removed)),
    toolChoice: readChoice(choice),
    parallelCalls: choice.disable_parallel_tool_use ? false : undefined,
    format: format ? { schema: objectOrEmpty(objectOrEmpty(format).schema) } : undefined,
    effort: (effort as string | undefined) ?? effortForThinkingBudget(thinking.budget_tokens),
    showsReasoning: isThinkingOn(thinking) && thinking.display !== "omitted",
    temperature: fields.temperature as number | undefined,
    topP: fields.top_p as number | undefined,
    stop: fields.stop_sequences as string[] | undefined,
    outputLimit: requireMaxTokens(fields.max_tokens),
    stream: fields.stream === true,
    wantsUsage: true,
  };
}

/** Every Claude model since version 4 allows this many. */
export const DEFAULT_MAX_TOKENS = 32_000;
const ANY_JSON = "Answer with one JSON object and nothing else.";
const CACHED = { type: "ephemeral" };

/** Restores a reasoning block that came from Anthropic. */
export function toThinkingBlock({ text, signature = "", data }: ReasoningBlock): JsonObject {
  return data ? { type: "redacted_thinking", data } : { type: "thinking", thinking: text, signature };
}

function writePart(part: TurnPart): JsonObject {
  switch (part.type) {
    case "text":
      return { type: "text", text: part.text };
    case "media": {
      const source = { type: "base64", media_type: part.mediaType, data: part.data };
      return { type: isImage(part) ? "image" : "document", source };
    }
    case "reasoning_block":
      return toThinkingBlock(part);
    case "call":
      return { type: "tool_use", id: part.id, name: part.name, input: toolArgumentsAsObject(part.input) };
    case "result": {
      const content = part.content.length > 0 ? part.content.map(writePart) : undefined;
      return { type: "tool_result", tool_use_id: part.id, content };
    }
  }
}

function markCached(blocks: JsonObject[] | undefined): void {
  const last = blocks?.at(-1);
  if (last) last.cache_control = CACHED;
}

/** In the form that the newest models take. `fitMessagesRequest` changes it for the others. */
function thinkingSettings({ effort: asked, toolChoice }: NeutralRequest, traits: ModelTraits): JsonObject {
  if (asked === undefined) return {};
  if (asked === "none") return traits.reasonsByDefault ? { thinking: { type: "disabled" } } : {};
  const effort = asked === "minimal" ? "low" : asked;
  const forced = toolChoice === "required" || typeof toolChoice === "object";
  return { effort, thinking: forced && !traits.refusesForcedTool ? undefined : { type: "adaptive" } };
}

function writeToolChoice({ tools, toolChoice: choice, parallelCalls }: NeutralRequest): JsonObject | undefined {
  if (tools.length === 0 || (choice === undefined && parallelCalls !== false)) return undefined;
  if (choice === "none") return { type: "none" };
  const type = typeof choice === "object" ? "tool" : choice === "required" ? "any" : "auto";
  const name = typeof choice === "object" ? choice.name : undefined;
  return { type, name, disable_parallel_tool_use: parallelCalls === false || undefined };
}

export function neutralToMessages(conversation: NeutralRequest, target: TargetModel): JsonObject {
  const { format, temperature, topP, outputLimit: limit = DEFAULT_MAX_TOKENS } = conversation;
  const instructions = format && !format.schema ? [...conversation.system, ANY_JSON] : conversation.system;
  const system = instructions.map((text) => ({ type: "text", text }));
  const tools = conversation.tools.map(({ name, description, schema }) => ({
    name,
    description,
    input_schema: schema,
  }));
  const messages = conversation.turns.map(({ role, parts }) => ({ role, content: parts.map(writePart) }));
  // Only Anthropic needs cache markers. The previous request's cache entry ends at the second-to-last user turn.
  markCached(system.length > 0 ? system : tools);
  for (const { content } of messages.filter(({ role }) => role === "user").slice(-2)) markCached(content);
  const { thinking, effort } = thinkingSettings(conversation, traitsOf(target));
  const schema = format?.schema && { type: "json_schema", schema: format.schema };
  // Claude takes at most one of the two, and neither while it thinks.
  const sampling = temperature === undefined ? { top_p: topP } : { temperature: Math.min(temperature, 1) };
  return {
    system: system.length > 0 ? system : undefined,
    messages,
    tools,
    tool_choice: writeToolChoice(conversation),
    thinking,
    output_config: effort || schema ? { effort, format: schema } : undefined,
    ...(!thinking && sampling),
    stop_sequences: conversation.stop,
    max_tokens: limit,
    stream: conversation.stream,
  };
}

import { isCount, type JsonObject, objectOf, objectsOf, stringOf } from "../../../util/json.js";
import type { RemovedCounts } from "../allow-list.js";
import { type ContentPart, type Conversation, type ToolDefinition, type TurnPart, textPart } from "../conversation.js";
import { hideMediaFromTextModel } from "../hide-media.js";
import type { TargetModel } from "../protocol.js";
import { decodeReasoningBlocks } from "../reasoning-block.js";
import { functionToolCall } from "../reply-events.js";
import { type AnthropicMessage, toContentBlocks } from "./message-allow-list.js";
import { filterMessagesRequest, requireMaxTokens } from "./sanitise-request.js";
import { THINKING_BUDGETS } from "./write-request.js";

/** Claude Code's first system block differs from prompt to prompt, and would defeat another provider's cache. */
const BILLING_LINE = "x-anthropic-billing-header:";

function blocksIn(content: unknown): JsonObject[] {
  return toContentBlocks((content ?? []) as AnthropicMessage["content"]);
}

function readContent(block: JsonObject): ContentPart[] {
  if (block.type === "text") return [textPart(block.text as string)];
  const { type, media_type, data, content } = objectOf(block.source);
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
function readTool({ type, name, description, input_schema }: JsonObject, removed: RemovedCounts): ToolDefinition[] {
  if (input_schema) return [{ kind: "function", name, description, schema: input_schema } as ToolDefinition];
  removed.add("tool", type);
  return [];
}

function readChoice({ type, name }: JsonObject): Conversation["toolChoice"] {
  if (type === "tool") return { name: stringOf(name) };
  return type === "any" ? "required" : (type as "auto" | "none" | undefined);
}

function effortFor(budget: unknown): string | undefined {
  if (!isCount(budget)) return undefined;
  return budget <= THINKING_BUDGETS.low ? "low" : budget <= THINKING_BUDGETS.medium ? "medium" : "high";
}

export function readMessagesRequest(body: unknown, target: TargetModel, removed: RemovedCounts): Conversation {
  const { fields, history } = filterMessagesRequest(body, removed);
  hideMediaFromTextModel(history, target, removed);
  const choice = objectOf(fields.tool_choice);
  const thinking = objectOf(fields.thinking);
  const { effort, format } = objectOf(fields.output_config);
  return {
    system: blocksIn(fields.system)
      .map(({ text }) => text as string)
      .filter((text) => !text.startsWith(BILLING_LINE) || text.trim().includes("\n")),
    turns: history.map(({ role, content }) => ({ role, parts: toContentBlocks(content).flatMap(readBlock) })),
    tools: objectsOf(fields.tools).flatMap((tool) => readTool(tool, removed)),
    toolChoice: readChoice(choice),
    parallelCalls: choice.disable_parallel_tool_use ? false : undefined,
    format: format ? { schema: objectOf(objectOf(format).schema) } : undefined,
    effort: (effort as string | undefined) ?? effortFor(thinking.budget_tokens),
    showsReasoning: thinking.type !== undefined && thinking.type !== "disabled" && thinking.display !== "omitted",
    temperature: fields.temperature as number | undefined,
    topP: fields.top_p as number | undefined,
    stop: fields.stop_sequences as string[] | undefined,
    outputLimit: requireMaxTokens(fields.max_tokens),
    stream: fields.stream === true,
    wantsUsage: true,
  };
}

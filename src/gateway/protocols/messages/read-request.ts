import { isCount, type JsonObject, objectOf, objectsOf, stringOf } from "../../../util/json.js";
import type { Removed } from "../allow-list.js";
import { type Content, type Conversation, type Part, type Tool, textPart } from "../conversation.js";
import type { Target } from "../protocol.js";
import { callOf } from "../reply.js";
import { unpackSeals } from "../seal.js";
import { hideMedia } from "../vision.js";
import { blocksOf, type Message } from "./content.js";
import { build, requiredLimit } from "./request.js";
import { THINKING_BUDGETS } from "./write-request.js";

/** Claude Code's first system block differs from prompt to prompt, and would defeat another provider's cache. */
const BILLING_LINE = "x-anthropic-billing-header:";

function blocksIn(content: unknown): JsonObject[] {
  return blocksOf((content ?? []) as Message["content"]);
}

function readContent(block: JsonObject): Content[] {
  if (block.type === "text") return [textPart(block.text as string)];
  const { type, media_type, data, content } = objectOf(block.source);
  const caption = [block.title, block.context].filter(Boolean).map((text) => textPart(text as string));
  if (type === "content") return [...caption, ...blocksIn(content).flatMap(readContent)];
  if (type === "text") return [...caption, textPart(data as string)];
  return [...caption, { type: "media", mediaType: media_type as string, data: data as string }];
}

function readBlock(block: JsonObject): Part | Part[] {
  switch (block.type) {
    case "thinking":
    case "redacted_thinking":
      return unpackSeals(block.signature);
    case "tool_use":
      return callOf(block.id as string, block.name as string, JSON.stringify(block.input));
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
function readTool({ type, name, description, input_schema }: JsonObject, removed: Removed): Tool[] {
  if (input_schema) return [{ kind: "function", name, description, schema: input_schema } as Tool];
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

export function readRequest(body: unknown, target: Target, removed: Removed): Conversation {
  const { fields, history } = build(body, removed);
  hideMedia(history, target, removed);
  const choice = objectOf(fields.tool_choice);
  const thinking = objectOf(fields.thinking);
  const { effort, format } = objectOf(fields.output_config);
  return {
    system: blocksIn(fields.system)
      .map(({ text }) => text as string)
      .filter((text) => !text.startsWith(BILLING_LINE) || text.trim().includes("\n")),
    turns: history.map(({ role, content }) => ({ role, parts: blocksOf(content).flatMap(readBlock) })),
    tools: objectsOf(fields.tools).flatMap((tool) => readTool(tool, removed)),
    toolChoice: readChoice(choice),
    parallelCalls: choice.disable_parallel_tool_use ? false : undefined,
    format: format ? { schema: objectOf(objectOf(format).schema) } : undefined,
    effort: (effort as string | undefined) ?? effortFor(thinking.budget_tokens),
    showsReasoning: thinking.type !== undefined && thinking.type !== "disabled" && thinking.display !== "omitted",
    temperature: fields.temperature as number | undefined,
    topP: fields.top_p as number | undefined,
    stop: fields.stop_sequences as string[] | undefined,
    outputLimit: requiredLimit(fields.max_tokens),
    stream: fields.stream === true,
    wantsUsage: true,
  };
}

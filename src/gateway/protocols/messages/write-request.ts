import type { JsonObject } from "../../../util/json.js";
import { type Conversation, type ConversationTurn, isImage, type TurnPart } from "../conversation.js";
import type { TargetModel } from "../protocol.js";
import type { ReasoningBlock } from "../reasoning-block.js";
import { toolArgumentsAsObject } from "../tool-arguments.js";

/** Every Claude model since version 4 allows this many. */
export const DEFAULT_MAX_TOKENS = 32_000;
export const THINKING_BUDGETS = { low: 2048, medium: 8192, high: 16_384 };
const MIN_THINKING_BUDGET = 1024;

/** Up to version 4.5, Claude takes a thinking budget and not a level. */
const TAKES_BUDGET = /claude-(3|(haiku|sonnet|opus)-4(?![-.]([6-9]|\d\d)(?!\d)))/;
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

/** With a budget, Anthropic refuses a tool loop that does not begin with its thinking. */
function hasLostThinking(turns: ConversationTurn[]): boolean {
  const asked = turns.findLastIndex(({ role, parts }) => role === "user" && parts[0]?.type !== "result");
  const first = turns[asked + 1]?.parts[0];
  return first !== undefined && first.type !== "reasoning_block";
}

function thinkingSettings(conversation: Conversation, target: TargetModel, limit: number): JsonObject {
  const { effort: asked, toolChoice, turns } = conversation;
  if (asked === undefined || asked === "none") return {};
  const effort = asked === "minimal" ? "low" : asked;
  const forced = toolChoice === "required" || typeof toolChoice === "object";
  if (!TAKES_BUDGET.test(target.upstreamModel)) return { effort, thinking: forced ? undefined : { type: "adaptive" } };
  const wanted = effort === "low" || effort === "medium" ? THINKING_BUDGETS[effort] : THINKING_BUDGETS.high;
  const budget_tokens = Math.min(wanted, Math.floor(limit / 2));
  if (forced || budget_tokens < MIN_THINKING_BUDGET || hasLostThinking(turns)) return {};
  return { thinking: { type: "enabled", budget_tokens } };
}

function writeToolChoice({ tools, toolChoice: choice, parallelCalls }: Conversation): JsonObject | undefined {
  if (tools.length === 0 || (choice === undefined && parallelCalls !== false)) return undefined;
  if (choice === "none") return { type: "none" };
  const type = typeof choice === "object" ? "tool" : choice === "required" ? "any" : "auto";
  const name = typeof choice === "object" ? choice.name : undefined;
  return { type, name, disable_parallel_tool_use: parallelCalls === false || undefined };
}

export function writeMessagesRequest(conversation: Conversation, target: TargetModel): JsonObject {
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
  const { thinking, effort } = thinkingSettings(conversation, target, limit);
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

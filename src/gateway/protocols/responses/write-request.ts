import type { JsonObject } from "../../../util/json.js";
import {
  type ContentPart,
  type Conversation,
  type ConversationTurn,
  isContentPart,
  isImage,
  joinTextParts,
  type TurnPart,
} from "../conversation.js";
import { DEFAULT_PDF_FILENAME, toDataUrl, toOpenAiEffort, writeOutputFormat } from "../openai/conversation-mapping.js";
import type { TargetModel } from "../protocol.js";
import type { ReasoningBlock } from "../reasoning-block.js";
import { toolArgumentsAsJson } from "../tool-arguments.js";

const MIN_OUTPUT_LIMIT = 16;
/** These models reject a request for encrypted reasoning. */
const NEVER_REASONS = /^(gpt-[34]|chatgpt)/;

export function outputTextPart(text: string): JsonObject {
  return { type: "output_text", text, annotations: [], logprobs: [] };
}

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
      return {
        type: "message",
        role: "assistant",
        content: [{ ...outputTextPart(joinTextParts([part])), logprobs: undefined }],
      };
  }
}

function writeTurn({ role, parts }: ConversationTurn): JsonObject[] {
  if (role === "assistant") return parts.map(writePart);
  const content = parts.filter(isContentPart).map(writeContent);
  const results = parts.filter((part) => !isContentPart(part)).map(writePart);
  return content.length > 0 ? [...results, { type: "message", role, content }] : results;
}

export function writeResponsesRequest(conversation: Conversation, target: TargetModel): JsonObject {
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
    reasoning: effort && { effort: toOpenAiEffort(effort), summary: conversation.showsReasoning ? "auto" : undefined },
    include: NEVER_REASONS.test(target.upstreamModel) ? undefined : ["reasoning.encrypted_content"],
    temperature: conversation.temperature,
    top_p: conversation.topP,
    max_output_tokens: outputLimit && Math.max(outputLimit, MIN_OUTPUT_LIMIT),
    stream: conversation.stream,
  };
}

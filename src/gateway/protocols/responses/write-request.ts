import type { JsonObject } from "../../../util/json.js";
import { argumentsJson } from "../arguments.js";
import { type Content, type Conversation, isContent, isImage, type Part, type Turn, textOf } from "../conversation.js";
import { dataUrl, effortOf, formatFields, PDF_NAME } from "../openai/neutral.js";
import type { Target } from "../protocol.js";
import type { Seal } from "../seal.js";

const MIN_OUTPUT_LIMIT = 16;
/** These refuse to be asked for encrypted reasoning. */
const NEVER_REASONS = /^(gpt-[34]|chatgpt)/;

export function outputText(text: string): JsonObject {
  return { type: "output_text", text, annotations: [], logprobs: [] };
}

export function summaryOf(text: string): JsonObject[] {
  return text ? [{ type: "summary_text", text }] : [];
}

function writeContent(part: Content): JsonObject {
  if (part.type === "text") return { type: "input_text", text: part.text };
  return isImage(part)
    ? { type: "input_image", image_url: dataUrl(part), detail: "auto" }
    : { type: "input_file", file_data: dataUrl(part), filename: PDF_NAME };
}

/** OpenAI takes encrypted reasoning without its id. Servers that do not encrypt want the id and the text. */
function reasoningItem({ text, data, place }: Seal): JsonObject {
  if (data) return { type: "reasoning", summary: summaryOf(text), encrypted_content: data };
  return { type: "reasoning", id: place, summary: [], content: [{ type: "reasoning_text", text }] };
}

function writePart(part: Part): JsonObject {
  switch (part.type) {
    case "seal":
      return reasoningItem(part);
    case "call":
      return { type: "function_call", call_id: part.id, name: part.name, arguments: argumentsJson(part.input) };
    case "result": {
      const plain = part.content.every(({ type }) => type === "text");
      const output = plain ? textOf(part.content) : part.content.map(writeContent);
      return { type: "function_call_output", call_id: part.id, output };
    }
    default:
      return { type: "message", role: "assistant", content: [{ ...outputText(textOf([part])), logprobs: undefined }] };
  }
}

function writeTurn({ role, parts }: Turn): JsonObject[] {
  if (role === "assistant") return parts.map(writePart);
  const content = parts.filter(isContent).map(writeContent);
  const results = parts.filter((part) => !isContent(part)).map(writePart);
  return content.length > 0 ? [...results, { type: "message", role, content }] : results;
}

export function writeRequest(conversation: Conversation, target: Target): JsonObject {
  const { system, toolChoice: choice, format, effort, outputLimit } = conversation;
  const jsonSchema = format?.schema && { type: "json_schema", ...formatFields(format), strict: format.strict ?? false };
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
    reasoning: effort && { effort: effortOf(effort), summary: conversation.showsReasoning ? "auto" : undefined },
    include: NEVER_REASONS.test(target.upstreamModel) ? undefined : ["reasoning.encrypted_content"],
    temperature: conversation.temperature,
    top_p: conversation.topP,
    max_output_tokens: outputLimit && Math.max(outputLimit, MIN_OUTPUT_LIMIT),
    stream: conversation.stream,
  };
}

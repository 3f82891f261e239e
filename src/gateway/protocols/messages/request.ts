import type { IncomingHttpHeaders } from "node:http";
import { isCount, isObject, type JsonObject } from "../../../util/json.js";
import { Fault } from "../../fault.js";
import {
  apart,
  byType,
  count,
  either,
  flag,
  listOf,
  matching,
  number,
  opaque,
  Removed,
  type Rule,
  shape,
  text,
  word,
} from "../allow-list.js";
import type { ModelRequest, Target } from "../protocol.js";
import { RequestJson } from "../request-json.js";
import { fitClaudeFormat } from "../strict-schema.js";
import { hideMedia } from "../vision.js";
import { buildMessages, cacheControl, type Message, systemContent, withoutUnsigned } from "./content.js";
import { measurePrompt } from "./prompt.js";

const API_VERSION = "2023-06-01";
const MIN_THINKING_BUDGET = 1024;

/** Features that make a provider neither fetch, run nor store anything, nor change the model or its price tier. */
const HARMLESS_BETAS = new Set([
  "claude-code-20250219",
  "context-management-2025-06-27",
  "effort-2025-11-24",
  "extended-cache-ttl-2025-04-11",
  "fine-grained-tool-streaming-2025-05-14",
  "interleaved-thinking-2025-05-14",
  "prompt-caching-2024-07-31",
  "structured-outputs-2025-11-13",
  "structured-outputs-2025-12-15",
  "thinking-display-updates-2026-08-18",
  "thinking-token-count-2026-05-13",
  "token-efficient-tools-2025-02-19",
]);

const customTool = shape(
  { name: text, input_schema: opaque },
  {
    type: text,
    description: text,
    input_examples: listOf("example", opaque),
    strict: flag,
    eager_input_streaming: flag,
    cache_control: cacheControl,
  },
);
/** Defined by the provider, but run by the client. */
const definedTool = shape(
  { type: matching(/^(bash|text_editor|memory)_\d{8}$/), name: text },
  { max_characters: count, cache_control: cacheControl },
);
const tool: Rule<JsonObject> = (value, removed) =>
  (isObject(value) && (value.type ?? "custom") === "custom" ? customTool : definedTool)(value, removed);

const clearThinking = shape({ type: text }, { keep: either(word, shape({ type: word, value: count })) });

const request = shape(
  {},
  {
    model: apart,
    messages: apart,
    max_tokens: apart,
    stream: flag,
    tools: listOf("tool", tool),
    tool_choice: shape({ type: matching(/^(auto|any|tool|none)$/) }, { name: text, disable_parallel_tool_use: flag }),
    system: systemContent,
    thinking: shape({ type: matching(/^(enabled|adaptive|disabled)$/) }, { budget_tokens: count, display: word }),
    context_management: shape({ edits: listOf("edit", byType({ clear_thinking_20251015: clearThinking })) }),
    output_config: shape({}, { effort: word, format: shape({ type: matching(/^json_schema$/), schema: opaque }) }),
    temperature: number,
    top_p: number,
    top_k: count,
    stop_sequences: listOf("stop", text),
    metadata: shape({}, { user_id: text }),
    cache_control: cacheControl,
  },
);

function buildHeaders(headers: IncomingHttpHeaders, removed: Removed): Record<string, string> {
  const betas = new Set<string>();
  for (const [beta] of String(headers["anthropic-beta"] ?? "").matchAll(/[^\s,]+/g)) {
    if (HARMLESS_BETAS.has(beta)) betas.add(beta);
    else removed.add("beta", beta);
  }
  return { "anthropic-version": API_VERSION, ...(betas.size > 0 && { "anthropic-beta": [...betas].join(",") }) };
}

/** A provider refuses a choice among tools that are no longer there. */
function dropOrphanedChoice(fields: JsonObject, removed: Removed): void {
  const tools = (fields.tools ?? []) as JsonObject[];
  const choice = fields.tool_choice as JsonObject | undefined;
  if (tools.length === 0) fields.tools = undefined;
  if (!choice || tools.some(({ name }) => choice.type !== "tool" || name === choice.name)) return;
  fields.tool_choice = undefined;
  removed.add("field", "tool_choice");
}

/** A thinking budget must stay below the output limit and has a floor, under which thinking goes. */
function fitThinking(fields: JsonObject, outputLimit: number): JsonObject {
  const thinking = fields.thinking as JsonObject | undefined;
  if (!isCount(thinking?.budget_tokens) || thinking.budget_tokens < outputLimit) return fields;
  if (outputLimit <= MIN_THINKING_BUDGET) return {};
  return { ...fields, thinking: { ...thinking, budget_tokens: outputLimit - 1 } };
}

export function build(body: unknown, removed: Removed): { fields: JsonObject; history: Message[] } {
  const built = request(body, removed);
  if (!built) throw new Fault("invalid", "The request must be a JSON object.");
  const { model: _, messages, ...fields } = built;
  dropOrphanedChoice(fields, removed);
  return { fields, history: buildMessages(messages, removed) };
}

export function requiredLimit(asked: unknown): number {
  if (isCount(asked) && asked > 0) return asked;
  throw new Fault("invalid", "max_tokens must be a whole number above zero.");
}

export function sanitise(body: unknown, headers: IncomingHttpHeaders, target: Target): ModelRequest {
  const removed = new Removed();
  const { fields, history: given } = build(body, removed);
  const history = withoutUnsigned(given, removed);
  hideMedia(history, target, removed);
  fitClaudeFormat(fields, target, removed);
  const { max_tokens, thinking, context_management, stream, ...fixed } = fields;
  const asked = requiredLimit(max_tokens);
  const json = new RequestJson({ model: target.upstreamModel, ...fixed }, "messages", history);
  const reasoning = { thinking, context_management };
  const reasoningAt = (limit: number): JsonObject => (limit < asked ? fitThinking(reasoning, limit) : reasoning);
  return {
    stream: stream === true,
    outputLimit: asked,
    prompt: measurePrompt({ ...fixed, ...reasoning }, history, json),
    headers: buildHeaders(headers, removed),
    removed: removed.toRecord(),
    keepsPromptAt: (limit): boolean => "thinking" in reasoningAt(limit),
    serialise: (limit): Buffer => json.with({ stream, ...reasoningAt(limit), max_tokens: limit }),
  };
}

export function countTokens(body: unknown): { input_tokens: number } {
  const { fields, history } = build(body, new Removed());
  const json = new RequestJson({ system: fields.system ?? "", tools: fields.tools }, "messages", history);
  return { input_tokens: measurePrompt(fields, history, json).estimate };
}

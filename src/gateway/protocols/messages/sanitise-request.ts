import type { IncomingHttpHeaders } from "node:http";
import { isCount, isObject, type JsonObject, objectOrEmpty, objectsInArray } from "../../../util/json.js";
import { GatewayError } from "../../gateway-error.js";
import { type AllowRule, allow, RequestRemovalCounts } from "../allow-list.js";
import { leavesChoiceOfTools } from "../classify-request.js";
import { traitsOf } from "../fit-request-to-model.js";
import { hideMediaFromTextModel } from "../hide-media.js";
import { measureMessagesPrompt } from "../measure-prompt.js";
import type { Protocol } from "../protocol-interface.js";
import { relaxClaudeOutputSchema } from "../relax-output-schema.js";
import { SerialisedRequest } from "../serialised-request.js";
import { fitMessagesRequest, isThinkingOn, MIN_THINKING_BUDGET, THINKING_BINDING_BETA } from "./fit-request.js";
import {
  type AnthropicMessage,
  cacheControlRule,
  filterAnthropicMessages,
  systemContentRule,
  withoutUnsignedThinking,
} from "./message-allow-list.js";

const API_VERSION = "2023-06-01";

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

const customTool = allow.object(
  { name: allow.string, input_schema: allow.anyObject },
  {
    type: allow.string,
    description: allow.string,
    input_examples: allow.list("example", allow.anyObject),
    strict: allow.boolean,
    eager_input_streaming: allow.boolean,
    cache_control: cacheControlRule,
  },
);
/** Defined by the provider, but run by the client. */
const definedTool = allow.object(
  { type: allow.matching(/^(bash|text_editor|memory)_\d{8}$/), name: allow.string },
  { max_characters: allow.count, cache_control: cacheControlRule },
);
const tool: AllowRule<JsonObject> = (value, removed) =>
  (isObject(value) && (value.type ?? "custom") === "custom" ? customTool : definedTool)(value, removed);

const clearThinking = allow.typed(
  {},
  { keep: allow.either(allow.keyword, allow.object({ type: allow.keyword, value: allow.count })) },
);

const request = allow.optional({
  model: allow.unchecked,
  messages: allow.unchecked,
  max_tokens: allow.unchecked,
  stream: allow.boolean,
  tools: allow.list("tool", tool),
  tool_choice: allow.object(
    { type: allow.matching(/^(auto|any|tool|none)$/) },
    { name: allow.string, disable_parallel_tool_use: allow.boolean },
  ),
  system: systemContentRule,
  thinking: allow.object(
    { type: allow.matching(/^(enabled|adaptive|disabled|between_tools)$/) },
    { budget_tokens: allow.count, display: allow.keyword },
  ),
  context_management: allow.object({
    edits: allow.list("edit", allow.byType({ clear_thinking_20251015: clearThinking })),
  }),
  output_config: allow.optional({
    effort: allow.keyword,
    format: allow.object({ type: allow.matching(/^json_schema$/), schema: allow.anyObject }),
  }),
  temperature: allow.number,
  top_p: allow.number,
  top_k: allow.count,
  stop_sequences: allow.list("stop", allow.string),
  metadata: allow.optional({ user_id: allow.string }),
  cache_control: cacheControlRule,
});

function buildHeaders(
  headers: IncomingHttpHeaders,
  needed: string[],
  removed: RequestRemovalCounts,
): Record<string, string> {
  const betas = new Set(needed);
  for (const [beta] of String(headers["anthropic-beta"] ?? "").matchAll(/[^\s,]+/g)) {
    if (HARMLESS_BETAS.has(beta) || needed.includes(beta)) betas.add(beta);
    else removed.add("beta", beta);
  }
  return { "anthropic-version": API_VERSION, ...(betas.size > 0 && { "anthropic-beta": [...betas].join(",") }) };
}

/** A provider refuses a choice among tools that are no longer there. */
function dropOrphanedChoice(fields: JsonObject, removed: RequestRemovalCounts): void {
  const tools = (fields.tools ?? []) as JsonObject[];
  const choice = fields.tool_choice as JsonObject | undefined;
  if (tools.length === 0) fields.tools = undefined;
  if (!choice || tools.some(({ name }) => choice.type !== "tool" || name === choice.name)) return;
  fields.tool_choice = undefined;
  removed.add("field", "tool_choice");
}

/** A thinking budget must be below the output limit. If that would put it under the minimum, thinking is turned off. */
function fitThinking(fields: JsonObject, outputLimit: number): JsonObject {
  const thinking = fields.thinking as JsonObject | undefined;
  if (!isCount(thinking?.budget_tokens) || thinking.budget_tokens < outputLimit) return fields;
  if (outputLimit <= MIN_THINKING_BUDGET) return {};
  return { ...fields, thinking: { ...thinking, budget_tokens: outputLimit - 1 } };
}

export function filterMessagesRequest(
  body: unknown,
  removed: RequestRemovalCounts,
): { fields: JsonObject; history: AnthropicMessage[] } {
  const built = request(body, removed);
  if (!built) throw new GatewayError("invalid", "The request must be a JSON object.");
  const { model: _, messages, ...fields } = built;
  dropOrphanedChoice(fields, removed);
  return { fields, history: filterAnthropicMessages(messages, removed) };
}

export function requireMaxTokens(asked: unknown): number {
  if (isCount(asked) && asked > 0) return asked;
  throw new GatewayError("invalid", "max_tokens must be a whole number above zero.");
}

export const sanitiseMessagesRequest: Protocol["sanitise"] = (body, headers, target) => {
  const removed = new RequestRemovalCounts();
  const { fields, history: given } = filterMessagesRequest(body, removed);
  const history = withoutUnsignedThinking(given, removed);
  hideMediaFromTextModel(history, target, removed);
  relaxClaudeOutputSchema(fields, target, removed);
  const asked = requireMaxTokens(fields.max_tokens);
  const choosesTools = leavesChoiceOfTools(objectsInArray(fields.tools).length, fields.tool_choice);
  const traits = traitsOf(target);
  const { needsCall } = fitMessagesRequest(fields, history, traits, removed);
  const { max_tokens: _, thinking, context_management, stream, ...fixed } = fields;
  const json = new SerialisedRequest({ model: target.upstreamModel, ...fixed }, "messages", history);
  const reasoning = { thinking, context_management };
  const reasoningAt = (limit: number): JsonObject => (limit < asked ? fitThinking(reasoning, limit) : reasoning);
  return {
    stream: stream === true,
    outputLimit: asked,
    prompt: measureMessagesPrompt({ ...fixed, ...reasoning }, history, json),
    headers: buildHeaders(headers, objectOrEmpty(thinking).block_binding ? [THINKING_BINDING_BETA] : [], removed),
    removed: removed.toRecord(),
    keepsPromptAt: (limit): boolean => "thinking" in reasoningAt(limit),
    choosesTools,
    needsCall,
    asksForReasoning: isThinkingOn(thinking, traits.reasonsByDefault),
    serialise: (limit, reminder, said): Buffer =>
      json.with(
        { stream, ...reasoningAt(limit), max_tokens: limit },
        reminder,
        said ? [{ role: "assistant", content: said }] : [],
      ),
  };
};

export function estimateInputTokens(body: unknown): { input_tokens: number } {
  const { fields, history } = filterMessagesRequest(body, new RequestRemovalCounts());
  const json = new SerialisedRequest({ system: fields.system ?? "", tools: fields.tools }, "messages", history);
  return { input_tokens: measureMessagesPrompt(fields, history, json).estimate };
}

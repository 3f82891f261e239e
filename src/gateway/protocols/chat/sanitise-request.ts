import type { IncomingHttpHeaders } from "node:http";
import { isObject, type JsonObject, objectOf, objectsOf } from "../../../util/json.js";
import { GatewayError } from "../../gateway-error.js";
import { allow, RemovedCounts } from "../allow-list.js";
import { hideMediaFromTextModel } from "../hide-media.js";
import {
  functionToolRules,
  grammarRules,
  jsonSchemaRules,
  outputFormatRule,
  storeFalseRule,
  toolChoiceModeRule,
  toolInputFormatRule,
} from "../openai/allow-list-rules.js";
import type { FilteredOpenAiRequest } from "../openai/conversation-mapping.js";
import { measureOpenAiPrompt } from "../openai/measure-prompt.js";
import { defaultOutputLimit, validateOutputLimit } from "../openai/output-limit.js";
import type { SanitisedRequest, TargetModel } from "../protocol.js";
import type { ReasoningLookup } from "../reasoning-block.js";
import { SerialisedRequest } from "../serialised-request.js";
import { relaxOpenAiOutputSchema } from "../strict-output-schema.js";
import { adaptRequestForGemini, isGemini, restoreThoughtSignatures } from "./gemini.js";
import { filterChatMessages } from "./message-allow-list.js";
import { normaliseChatHistory } from "./normalise-history.js";

/** Many Chat models refuse a larger output limit. */
const USUAL_OUTPUT_LIMIT = 16_384;

const named = { name: allow.string };
const format = toolInputFormatRule(allow.object({ type: allow.string, grammar: allow.object(grammarRules) }));

const tool = allow.byType({
  function: allow.object({ type: allow.string, function: allow.object(named, functionToolRules) }),
  custom: allow.object({ type: allow.string, custom: allow.object(named, { description: allow.string, format }) }),
});
const namedChoice = allow.byType({
  function: allow.object({ type: allow.string, function: allow.object(named) }),
  custom: allow.object({ type: allow.string, custom: allow.object(named) }),
});

const request = allow.object(
  {},
  {
    model: allow.unchecked,
    messages: allow.unchecked,
    max_tokens: allow.unchecked,
    max_completion_tokens: allow.unchecked,
    store: storeFalseRule,
    stream: allow.boolean,
    stream_options: allow.object({}, { include_usage: allow.boolean }),
    tools: allow.list("tool", tool),
    tool_choice: allow.either(toolChoiceModeRule, namedChoice),
    parallel_tool_calls: allow.boolean,
    response_format: outputFormatRule(
      allow.object({ type: allow.string, json_schema: allow.object({}, jsonSchemaRules) }),
    ),
    reasoning_effort: allow.keyword,
    verbosity: allow.keyword,
    temperature: allow.number,
    top_p: allow.number,
    frequency_penalty: allow.number,
    presence_penalty: allow.number,
    seed: allow.number,
    stop: allow.either(allow.string, allow.list("stop", allow.string)),
    prompt_cache_key: allow.string,
  },
);

export function chatToolName(entry: JsonObject): string {
  return ((entry.function ?? entry.custom) as JsonObject).name as string;
}

/** A provider refuses settings for tools that are no longer there. */
function dropUnusedToolSettings(fields: JsonObject, removed: RemovedCounts): void {
  const tools = (fields.tools ?? []) as JsonObject[];
  const choice = fields.tool_choice;
  if (tools.length === 0) Object.assign(fields, { tools: undefined, parallel_tool_calls: undefined });
  if (!choice || tools.some((each) => !isObject(choice) || chatToolName(each) === chatToolName(choice))) return;
  fields.tool_choice = undefined;
  removed.add("field", "tool_choice");
}

export function filterChatRequest(
  body: unknown,
  target: TargetModel,
  removed: RemovedCounts,
): FilteredOpenAiRequest & { wantsUsage: boolean } {
  const built = request(body, removed);
  if (!built) throw new GatewayError("invalid", "The request must be a JSON object.");
  const { model: _, messages, max_tokens, max_completion_tokens, stream, stream_options, ...head } = built;
  const asked =
    validateOutputLimit("max_completion_tokens", max_completion_tokens) ??
    validateOutputLimit("max_tokens", max_tokens);
  const history = filterChatMessages(messages, removed);
  dropUnusedToolSettings(head, removed);
  hideMediaFromTextModel(history, target, removed);
  return { head, history, asked, stream: stream === true, wantsUsage: objectOf(stream_options).include_usage === true };
}

export function sanitiseChatRequest(
  body: unknown,
  _headers: IncomingHttpHeaders,
  target: TargetModel,
  findReasoning?: ReasoningLookup,
): SanitisedRequest {
  const removed = new RemovedCounts();
  const { head, history: given, asked, stream = false, wantsUsage } = filterChatRequest(body, target, removed);
  const history = normaliseChatHistory(given);
  const gemini = isGemini(target);
  restoreThoughtSignatures(history, gemini, findReasoning);
  if (gemini) adaptRequestForGemini(head, removed);
  relaxOpenAiOutputSchema(objectOf(objectOf(head.response_format).json_schema), target, removed);
  const metered = stream && { stream, stream_options: { include_usage: true } };
  // Gemini stores nothing, and refuses to be told so.
  const store = gemini ? undefined : false;
  const json = new SerialisedRequest({ model: target.upstreamModel, ...head, store }, "messages", history);
  const prompt = measureOpenAiPrompt(head, history, json);
  return {
    stream,
    outputLimit: asked ?? defaultOutputLimit(USUAL_OUTPUT_LIMIT, prompt, target),
    prompt,
    headers: {},
    removed: removed.toRecord(),
    keepsPromptAt: (): boolean => true,
    serialise: (limit): Buffer => json.with({ ...metered, [target.tokenParam]: limit }),
    // Chat servers differ so much in how they send tool calls that no client reads them all.
    rewriteContext: {
      callIds: new Set(history.flatMap(({ tool_calls }) => objectsOf(tool_calls).map(({ id }) => id as string))),
      toolNames: objectsOf(head.tools).map(chatToolName),
      wantsUsage,
    },
  };
}

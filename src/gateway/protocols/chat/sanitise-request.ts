import { isObject, type JsonObject, objectOrEmpty, objectsInArray } from "../../../util/json.js";
import { GatewayError } from "../../gateway-error.js";
import { type AllowRule, allow, RequestRemovalCounts } from "../allow-list.js";
import { asksOpenAiToReason, leavesChoiceOfTools } from "../classify-request.js";
import { fitChatRequest } from "../fit-request-to-model.js";
import { hideMediaFromTextModel } from "../hide-media.js";
import { measureOpenAiPrompt } from "../measure-prompt.js";
import {
  checkOutputLimit,
  defaultOutputLimit,
  type OpenAiRequest,
  openAiAllowRules,
} from "../openai/sanitise-request.js";
import type { Protocol, TargetModel } from "../protocol-interface.js";
import { relaxOpenAiOutputSchema } from "../relax-output-schema.js";
import { SerialisedRequest } from "../serialised-request.js";
import { adaptChatToProvider } from "./adapt-to-provider.js";
import { withCacheBreakpoints } from "./cache-breakpoints.js";
import { adaptRequestForGemini, isGemini } from "./gemini.js";
import { fillerTurnsAfterToolResult } from "./mistral.js";
import { normaliseChatHistory } from "./normalise-history.js";
import { reasoningDetailsRule } from "./reasoning-details.js";
import { restoreReasoning } from "./restore-reasoning.js";

const content = allow.content("text", {
  text: allow.typed({ text: allow.string }),
  refusal: allow.typed({ refusal: allow.string }),
  image_url: allow.typed({ image_url: allow.object({ url: openAiAllowRules.inlineImage }, { detail: allow.keyword }) }),
  file: allow.typed({ file: allow.object({ file_data: openAiAllowRules.inlinePdf }, { filename: allow.string }) }),
});

/** Gemini refuses a replayed call that has lost its signature. */
const signed = { extra_content: allow.object({ google: allow.object({ thought_signature: allow.string }) }) };

const toolCall = allow.byType({
  function: allow.object(
    { id: allow.string, type: allow.string, function: allow.object({ name: allow.string, arguments: allow.string }) },
    signed,
  ),
  custom: allow.object({
    id: allow.string,
    type: allow.string,
    custom: allow.object({ name: allow.string, input: allow.string }),
  }),
});

const plain = allow.object({ role: allow.string, content }, { name: allow.string });
const assistantFields = allow.object(
  { role: allow.string },
  {
    content,
    name: allow.string,
    refusal: allow.string,
    reasoning_content: allow.string,
    reasoning: allow.string,
    reasoning_details: reasoningDetailsRule,
    tool_calls: allow.list("call", toolCall),
  },
);

/** Providers refuse an empty list of calls, and a message with neither calls nor content. */
const assistant: AllowRule<JsonObject> = (value, removed) => {
  const built = assistantFields(value, removed);
  if (!built || (built.tool_calls as unknown[] | undefined)?.length) return built;
  return { ...built, content: built.content ?? "", tool_calls: undefined };
};

const BY_ROLE = new Map<unknown, AllowRule<JsonObject>>([
  ["system", plain],
  ["developer", plain],
  ["user", plain],
  ["assistant", assistant],
  ["tool", allow.object({ role: allow.string, tool_call_id: allow.string, content })],
]);

function filterChatMessages(value: unknown, removed: RequestRemovalCounts): JsonObject[] {
  if (!Array.isArray(value) || value.length === 0)
    throw new GatewayError("invalid", "messages must be a non-empty list.");
  return value.map((given, index) => {
    const built = isObject(given) ? BY_ROLE.get(given.role)?.(given, removed) : undefined;
    if (built) return built;
    throw new GatewayError("invalid", `messages.${index} must have a known role, and the fields of that role.`);
  });
}

/** Many Chat models refuse a larger output limit. */
const USUAL_OUTPUT_LIMIT = 16_384;

const named = { name: allow.string };
const format = openAiAllowRules.toolInputFormat(allow.typed({ grammar: allow.object(openAiAllowRules.grammarFields) }));

const tool = allow.byType({
  function: allow.typed({ function: allow.object(named, openAiAllowRules.functionFields) }),
  custom: allow.typed({ custom: allow.object(named, { description: allow.string, format }) }),
});
const namedChoice = allow.byType({
  function: allow.typed({ function: allow.object(named) }),
  custom: allow.typed({ custom: allow.object(named) }),
});

const request = allow.optional({
  model: allow.unchecked,
  messages: allow.unchecked,
  max_tokens: allow.unchecked,
  max_completion_tokens: allow.unchecked,
  store: openAiAllowRules.notStored,
  stream: allow.boolean,
  stream_options: allow.optional({ include_usage: allow.boolean }),
  tools: allow.list("tool", tool),
  tool_choice: allow.either(openAiAllowRules.toolMode, namedChoice),
  parallel_tool_calls: allow.boolean,
  response_format: openAiAllowRules.outputFormat(
    allow.typed({ json_schema: allow.optional(openAiAllowRules.schemaFields) }),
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
});

export function chatToolName(entry: JsonObject): string {
  return ((entry.function ?? entry.custom) as JsonObject).name as string;
}

/** A provider refuses settings for tools that are no longer there. */
function dropUnusedToolSettings(fields: JsonObject, removed: RequestRemovalCounts): void {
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
  removed: RequestRemovalCounts,
): OpenAiRequest & { wantsUsage: boolean } {
  const built = request(body, removed);
  if (!built) throw new GatewayError("invalid", "The request must be a JSON object.");
  const { model: _, messages, max_tokens, max_completion_tokens, stream, stream_options, ...head } = built;
  const asked =
    checkOutputLimit("max_completion_tokens", max_completion_tokens) ?? checkOutputLimit("max_tokens", max_tokens);
  const history = filterChatMessages(messages, removed);
  dropUnusedToolSettings(head, removed);
  hideMediaFromTextModel(history, target, removed);
  return {
    head,
    history,
    asked,
    stream: stream === true,
    wantsUsage: objectOrEmpty(stream_options).include_usage === true,
  };
}

export const sanitiseChatRequest: Protocol["sanitise"] = (body, _headers, target, findReasoning) => {
  const removed = new RequestRemovalCounts();
  const { head, history: given, asked, stream = false, wantsUsage } = filterChatRequest(body, target, removed);
  const choosesTools = leavesChoiceOfTools(objectsInArray(head.tools).length, head.tool_choice);
  const { needsCall } = fitChatRequest(head, given, target, removed);
  const normalised = normaliseChatHistory(given);
  restoreReasoning(normalised, target, removed, findReasoning);
  // The ids as the client knows them, which a provider's rules may replace.
  const callIds = new Set(
    normalised.flatMap(({ tool_calls }) => objectsInArray(tool_calls).map(({ id }) => id as string)),
  );
  if (isGemini(target)) adaptRequestForGemini(head, removed);
  relaxOpenAiOutputSchema(objectOrEmpty(objectOrEmpty(head.response_format).json_schema), target, removed);
  head.store = false;
  const history = adaptChatToProvider(head, normalised, target, removed);
  const quirks = target.provider?.quirks.chat;
  const usage = quirks?.refusedFields?.includes("stream_options") ? undefined : { include_usage: true };
  const metered = stream && { stream, stream_options: usage };
  const toJson = (messages: JsonObject[]): SerialisedRequest =>
    new SerialisedRequest({ model: target.upstreamModel, ...head }, "messages", messages);
  const json = toJson(history);
  // Breakpoints move on every turn and change no token, so the prompt is measured without them.
  const sent = quirks?.explicitCaching?.test(target.upstreamModel) ? toJson(withCacheBreakpoints(history)) : json;
  const beforeReminder = quirks?.strictTurns ? fillerTurnsAfterToolResult(history) : [];
  const prompt = measureOpenAiPrompt(head, history, json);
  return {
    stream,
    outputLimit: asked ?? defaultOutputLimit(USUAL_OUTPUT_LIMIT, prompt, target),
    prompt,
    headers: {},
    removed: removed.toRecord(),
    choosesTools,
    needsCall,
    asksForReasoning: asksOpenAiToReason(head.reasoning_effort, target),
    serialise: (limit, reminder, said): Buffer =>
      sent.with(
        { ...metered, [target.tokenParam]: limit },
        reminder,
        said ? [{ role: "assistant", content: said }] : beforeReminder,
      ),
    // Chat servers differ so much in how they send tool calls that no client reads them all.
    rewriteContext: {
      callIds,
      toolNames: objectsInArray(head.tools).map(chatToolName),
      wantsUsage,
    },
  };
};

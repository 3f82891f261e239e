import { isObject, type JsonObject, objectOrEmpty } from "../../../util/json.js";
import { GatewayError } from "../../gateway-error.js";
import { type AllowRule, allow, RequestRemovalCounts } from "../allow-list.js";
import { asksOpenAiToReason, leavesChoiceOfTools } from "../classify-request.js";
import { fitResponsesRequest } from "../fit-request-to-model.js";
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

/** Without this, a tool search is the provider's to run. */
const clientExecutionRules = { execution: allow.matching(/^client$/) };

const named = { type: allow.string, name: allow.string };
const format = openAiAllowRules.toolInputFormat(allow.typed({ ...openAiAllowRules.grammarFields }));

const callable = {
  function: allow.object(named, {
    ...openAiAllowRules.functionFields,
    output_schema: allow.anyObject,
    defer_loading: allow.boolean,
  }),
  custom: allow.object(named, { description: allow.string, format, defer_loading: allow.boolean }),
};

/** A provider refuses a group whose tools have all been removed. */
function nonEmptyListRule(rule: AllowRule<JsonObject[]>): AllowRule<JsonObject[]> {
  return (value, removed) => {
    const list = rule(value, removed);
    return list?.length ? list : undefined;
  };
}

/** Tools that the client runs, wherever in a request they are defined. */
const toolListRule = allow.list(
  "tool",
  allow.byType({
    ...callable,
    namespace: allow.object(
      { ...named, tools: nonEmptyListRule(allow.list("tool", allow.byType(callable))) },
      { description: allow.string },
    ),
    tool_search: allow.typed({ ...clientExecutionRules }, { description: allow.string, parameters: allow.anyObject }),
  }),
);

/** The tools that a request defines, in its `tools` and in its input, with each namespace opened. */
function listDefinedTools(holders: JsonObject[]): JsonObject[] {
  return holders
    .flatMap((holder) => (holder.tools ?? []) as JsonObject[])
    .flatMap((tool) => (tool.type === "namespace" ? listDefinedTools([tool]) : [tool]));
}

const textPart = allow.typed({ text: allow.string });
/** Some servers require these lists, whose entries point at a provider's files and pages. */
const emptied = (kind: string): AllowRule => allow.list(kind, () => undefined);

const parts = {
  input_text: textPart,
  output_text: allow.typed(
    { text: allow.string },
    { annotations: emptied("annotation"), logprobs: emptied("logprob") },
  ),
  refusal: allow.typed({ refusal: allow.string }),
  input_image: allow.typed({ image_url: openAiAllowRules.inlineImage }, { detail: allow.keyword }),
  input_file: allow.typed({ file_data: openAiAllowRules.inlinePdf }, { filename: allow.string, detail: allow.keyword }),
};
const content = allow.content("input_text", parts);

const known = { id: allow.string, status: allow.keyword };
const messageExtras = { type: allow.string, ...known, phase: allow.keyword };
const message = allow.either(
  allow.object({ role: allow.matching(/^(user|system|developer)$/), content }, messageExtras),
  allow.object({ role: allow.matching(/^assistant$/), content: allow.content("output_text", parts) }, messageExtras),
);

const reasoningFields = allow.typed(
  {},
  {
    ...known,
    summary: allow.list("block", allow.byType({ summary_text: textPart })),
    content: allow.list("block", allow.byType({ reasoning_text: textPart })),
    encrypted_content: allow.string,
  },
);

/** An id with no reasoning beside it would have the provider look up a stored item. */
const reasoning: AllowRule<JsonObject> = (value, removed) => {
  const built = reasoningFields(value, removed);
  if (!built?.id || built.encrypted_content || (built.content as unknown[] | undefined)?.length) return built;
  removed.add("field", "id");
  return { ...built, id: undefined };
};

const call = { type: allow.string, call_id: allow.string };
const called = { ...known, namespace: allow.string };
const callOutput = allow.object({ ...call, output: content }, { ...known, name: allow.string });

/** Items that the conversation makes no sense without, so a malformed one is an error. */
const ESSENTIAL = new Map<unknown, AllowRule>([
  ["message", message],
  ["function_call", allow.object({ ...call, name: allow.string, arguments: allow.string }, called)],
  ["custom_tool_call", allow.object({ ...call, name: allow.string, input: allow.string }, called)],
  ["function_call_output", callOutput],
  ["custom_tool_call_output", callOutput],
]);

const otherItem = allow.byType({
  reasoning,
  additional_tools: allow.typed(
    { role: allow.matching(/^developer$/), tools: nonEmptyListRule(toolListRule) },
    { id: allow.string },
  ),
  tool_search_call: allow.object({ ...call, ...clientExecutionRules, arguments: allow.anyObject }, known),
  tool_search_output: allow.object({ ...call, ...clientExecutionRules, tools: toolListRule }, known),
});

/** `type` is optional on a message, and on a reference to a stored item. */
function typeOf(item: JsonObject): unknown {
  return item.type ?? ("role" in item ? "message" : "item_reference");
}

export function isModelOutputItem({ role, type }: JsonObject): boolean {
  return role === "assistant" || type === "reasoning" || String(type).endsWith("_call");
}

export function assistantTextItem(text: string): JsonObject {
  return { type: "message", role: "assistant", content: [{ type: "output_text", text, annotations: [] }] };
}

function filterResponsesInput(value: unknown, removed: RequestRemovalCounts): JsonObject[] {
  if (typeof value === "string") return [{ role: "user", content: value }];
  const items: JsonObject[] = [];
  for (const [index, given] of (Array.isArray(value) ? value : []).entries()) {
    if (!isObject(given)) throw new GatewayError("invalid", `input.${index} must be an object.`);
    const type = typeOf(given);
    const essential = ESSENTIAL.get(type);
    const built = (essential ?? otherItem)(given, removed);
    if (isObject(built)) items.push(built);
    else if (essential) throw new GatewayError("invalid", `input.${index} is not a valid ${type}.`);
    else removed.add("item", type);
  }
  if (items.length === 0)
    throw new GatewayError("invalid", "input must be text, or a list with the whole conversation.");
  return items;
}

/** Reasoning tokens count against this limit too. */
const USUAL_OUTPUT_LIMIT = 32_768;
/** Tells OpenAI that Codex has put its tools in the input. */
const LITE_HEADER = "x-openai-internal-codex-responses-lite";

const request = allow.optional({
  model: allow.unchecked,
  input: allow.unchecked,
  max_output_tokens: allow.unchecked,
  store: openAiAllowRules.notStored,
  stream: allow.boolean,
  instructions: allow.string,
  tools: toolListRule,
  tool_choice: allow.either(
    openAiAllowRules.toolMode,
    allow.object({ type: allow.matching(/^(function|custom)$/), name: allow.string }),
  ),
  parallel_tool_calls: allow.boolean,
  reasoning: allow.optional({ effort: allow.keyword, summary: allow.keyword, context: allow.keyword }),
  include: allow.list("include", allow.matching(/^reasoning\.encrypted_content$/)),
  text: allow.optional({
    format: openAiAllowRules.outputFormat(allow.typed({}, openAiAllowRules.schemaFields)),
    verbosity: allow.keyword,
  }),
  temperature: allow.number,
  top_p: allow.number,
  truncation: allow.keyword,
  prompt_cache_key: allow.string,
});

/** A provider refuses a choice among tools that are no longer there. */
function dropOrphanedChoice(fields: JsonObject, input: JsonObject[], removed: RequestRemovalCounts): void {
  const choice = fields.tool_choice;
  if (listDefinedTools([fields]).length === 0) fields.tools = undefined;
  if (!choice || listDefinedTools([fields, ...input]).some(({ name }) => !isObject(choice) || name === choice.name))
    return;
  fields.tool_choice = undefined;
  removed.add("field", "tool_choice");
}

export function filterResponsesRequest(
  body: unknown,
  target: TargetModel,
  removed: RequestRemovalCounts,
): OpenAiRequest {
  const built = request(body, removed);
  if (!built) throw new GatewayError("invalid", "The request must be a JSON object.");
  const { model: _, input: given, max_output_tokens, stream, ...head } = built;
  const asked = checkOutputLimit("max_output_tokens", max_output_tokens);
  const input = filterResponsesInput(given, removed);
  dropOrphanedChoice(head, input, removed);
  hideMediaFromTextModel(input, target, removed);
  return { head, history: input, asked, stream: stream as boolean | undefined };
}

export const sanitiseResponsesRequest: Protocol["sanitise"] = (body, headers, target) => {
  const removed = new RequestRemovalCounts();
  const { head, history: input, asked, stream } = filterResponsesRequest(body, target, removed);
  const choosesTools = leavesChoiceOfTools(listDefinedTools([head, ...input]).length, head.tool_choice);
  const { needsCall } = fitResponsesRequest(head, input, target, removed);
  relaxOpenAiOutputSchema(objectOrEmpty(objectOrEmpty(head.text).format), target, removed);
  const json = new SerialisedRequest({ model: target.upstreamModel, ...head, store: false }, "input", input);
  const prompt = measureOpenAiPrompt(head, input, json);
  const lite = allow.matching(/^\w{1,16}$/)(headers[LITE_HEADER], removed);
  const sent: Record<string, string> = lite ? { [LITE_HEADER]: lite } : {};
  return {
    stream: stream === true,
    outputLimit: asked ?? defaultOutputLimit(USUAL_OUTPUT_LIMIT, prompt, target),
    prompt,
    headers: sent,
    removed: removed.toRecord(),
    choosesTools,
    needsCall,
    asksForReasoning: asksOpenAiToReason(objectOrEmpty(head.reasoning).effort, target),
    serialise: (limit, reminder, said): Buffer =>
      json.with({ stream, max_output_tokens: limit }, reminder, said ? [assistantTextItem(said)] : []),
  };
};

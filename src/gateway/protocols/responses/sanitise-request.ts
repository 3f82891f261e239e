import type { IncomingHttpHeaders } from "node:http";
import { isObject, type JsonObject, objectOf } from "../../../util/json.js";
import { GatewayError } from "../../gateway-error.js";
import { allow, RemovedCounts } from "../allow-list.js";
import { hideMediaFromTextModel } from "../hide-media.js";
import { jsonSchemaRules, outputFormatRule, storeFalseRule, toolChoiceModeRule } from "../openai/allow-list-rules.js";
import type { FilteredOpenAiRequest } from "../openai/conversation-mapping.js";
import { measureOpenAiPrompt } from "../openai/measure-prompt.js";
import { defaultOutputLimit, validateOutputLimit } from "../openai/output-limit.js";
import type { SanitisedRequest, TargetModel } from "../protocol.js";
import { SerialisedRequest } from "../serialised-request.js";
import { relaxOpenAiOutputSchema } from "../strict-output-schema.js";
import { filterResponsesInput } from "./input-allow-list.js";
import { listDefinedTools, toolListRule } from "./tool-allow-list.js";

/** Reasoning tokens count against this limit too. */
const USUAL_OUTPUT_LIMIT = 32_768;
/** Tells OpenAI that Codex has put its tools in the input. */
const LITE_HEADER = "x-openai-internal-codex-responses-lite";

const request = allow.object(
  {},
  {
    model: allow.unchecked,
    input: allow.unchecked,
    max_output_tokens: allow.unchecked,
    store: storeFalseRule,
    stream: allow.boolean,
    instructions: allow.string,
    tools: toolListRule,
    tool_choice: allow.either(
      toolChoiceModeRule,
      allow.object({ type: allow.matching(/^(function|custom)$/), name: allow.string }),
    ),
    parallel_tool_calls: allow.boolean,
    reasoning: allow.object({}, { effort: allow.keyword, summary: allow.keyword, context: allow.keyword }),
    include: allow.list("include", allow.matching(/^reasoning\.encrypted_content$/)),
    text: allow.object(
      {},
      { format: outputFormatRule(allow.object({ type: allow.string }, jsonSchemaRules)), verbosity: allow.keyword },
    ),
    temperature: allow.number,
    top_p: allow.number,
    truncation: allow.keyword,
    prompt_cache_key: allow.string,
  },
);

/** A provider refuses a choice among tools that are no longer there. */
function dropOrphanedChoice(fields: JsonObject, input: JsonObject[], removed: RemovedCounts): void {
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
  removed: RemovedCounts,
): FilteredOpenAiRequest {
  const built = request(body, removed);
  if (!built) throw new GatewayError("invalid", "The request must be a JSON object.");
  const { model: _, input: given, max_output_tokens, stream, ...head } = built;
  const asked = validateOutputLimit("max_output_tokens", max_output_tokens);
  const input = filterResponsesInput(given, removed);
  dropOrphanedChoice(head, input, removed);
  hideMediaFromTextModel(input, target, removed);
  return { head, history: input, asked, stream: stream as boolean | undefined };
}

export function sanitiseResponsesRequest(
  body: unknown,
  headers: IncomingHttpHeaders,
  target: TargetModel,
): SanitisedRequest {
  const removed = new RemovedCounts();
  const { head, history: input, asked, stream } = filterResponsesRequest(body, target, removed);
  relaxOpenAiOutputSchema(objectOf(objectOf(head.text).format), target, removed);
  const json = new SerialisedRequest({ model: target.upstreamModel, ...head, store: false }, "input", input);
  const prompt = measureOpenAiPrompt(head, input, json);
  const lite = allow.matching(/^\w{1,16}$/)(headers[LITE_HEADER], removed);
  return {
    stream: stream === true,
    outputLimit: asked ?? defaultOutputLimit(USUAL_OUTPUT_LIMIT, prompt, target),
    prompt,
    headers: lite ? { [LITE_HEADER]: lite } : {},
    removed: removed.toRecord(),
    keepsPromptAt: (): boolean => true,
    serialise: (limit): Buffer => json.with({ stream, max_output_tokens: limit }),
  };
}

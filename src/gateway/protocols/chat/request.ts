import type { IncomingHttpHeaders } from "node:http";
import { isObject, type JsonObject, objectOf, objectsOf } from "../../../util/json.js";
import { Fault } from "../../fault.js";
import { apart, byType, either, flag, listOf, number, Removed, shape, text, word } from "../allow-list.js";
import type { Rebuilt } from "../openai/neutral.js";
import { checkedLimit, defaultLimit } from "../openai/output-limit.js";
import { measurePrompt } from "../openai/prompt.js";
import {
  functionFields,
  grammarFields,
  inputFormat,
  notStored,
  outputFormat,
  schemaFields,
  toolMode,
} from "../openai/rules.js";
import type { ModelRequest, Target } from "../protocol.js";
import { RequestJson } from "../request-json.js";
import type { Recall } from "../seal.js";
import { fitOpenAiFormat } from "../strict-schema.js";
import { hideMedia } from "../vision.js";
import { buildMessages } from "./content.js";
import { fitGemini, isGemini, restoreSignatures } from "./gemini.js";
import { arrangeHistory } from "./history.js";

/** Many Chat models refuse a larger one. */
const USUAL_OUTPUT_LIMIT = 16_384;

const named = { name: text };
const format = inputFormat(shape({ type: text, grammar: shape(grammarFields) }));

const tool = byType({
  function: shape({ type: text, function: shape(named, functionFields) }),
  custom: shape({ type: text, custom: shape(named, { description: text, format }) }),
});
const namedChoice = byType({
  function: shape({ type: text, function: shape(named) }),
  custom: shape({ type: text, custom: shape(named) }),
});

const request = shape(
  {},
  {
    model: apart,
    messages: apart,
    max_tokens: apart,
    max_completion_tokens: apart,
    store: notStored,
    stream: flag,
    stream_options: shape({}, { include_usage: flag }),
    tools: listOf("tool", tool),
    tool_choice: either(toolMode, namedChoice),
    parallel_tool_calls: flag,
    response_format: outputFormat(shape({ type: text, json_schema: shape({}, schemaFields) })),
    reasoning_effort: word,
    verbosity: word,
    temperature: number,
    top_p: number,
    frequency_penalty: number,
    presence_penalty: number,
    seed: number,
    stop: either(text, listOf("stop", text)),
    prompt_cache_key: text,
  },
);

export function nameOf(entry: JsonObject): string {
  return ((entry.function ?? entry.custom) as JsonObject).name as string;
}

/** A provider refuses settings for tools that are no longer there. */
function dropOrphans(fields: JsonObject, removed: Removed): void {
  const tools = (fields.tools ?? []) as JsonObject[];
  const choice = fields.tool_choice;
  if (tools.length === 0) Object.assign(fields, { tools: undefined, parallel_tool_calls: undefined });
  if (!choice || tools.some((each) => !isObject(choice) || nameOf(each) === nameOf(choice))) return;
  fields.tool_choice = undefined;
  removed.add("field", "tool_choice");
}

export function build(body: unknown, target: Target, removed: Removed): Rebuilt & { wantsUsage: boolean } {
  const built = request(body, removed);
  if (!built) throw new Fault("invalid", "The request must be a JSON object.");
  const { model: _, messages, max_tokens, max_completion_tokens, stream, stream_options, ...head } = built;
  const asked = checkedLimit("max_completion_tokens", max_completion_tokens) ?? checkedLimit("max_tokens", max_tokens);
  const history = buildMessages(messages, removed);
  dropOrphans(head, removed);
  hideMedia(history, target, removed);
  return { head, history, asked, stream: stream === true, wantsUsage: objectOf(stream_options).include_usage === true };
}

export function sanitise(body: unknown, _headers: IncomingHttpHeaders, target: Target, recall?: Recall): ModelRequest {
  const removed = new Removed();
  const { head, history: given, asked, stream = false, wantsUsage } = build(body, target, removed);
  const history = arrangeHistory(given);
  const gemini = isGemini(target);
  restoreSignatures(history, gemini, recall);
  if (gemini) fitGemini(head, removed);
  fitOpenAiFormat(objectOf(objectOf(head.response_format).json_schema), target, removed);
  const metered = stream && { stream, stream_options: { include_usage: true } };
  // Gemini stores nothing, and refuses to be told so.
  const store = gemini ? undefined : false;
  const json = new RequestJson({ model: target.upstreamModel, ...head, store }, "messages", history);
  const prompt = measurePrompt(head, history, json);
  return {
    stream,
    outputLimit: asked ?? defaultLimit(USUAL_OUTPUT_LIMIT, prompt, target),
    prompt,
    headers: {},
    removed: removed.toRecord(),
    keepsPromptAt: (): boolean => true,
    serialise: (limit): Buffer => json.with({ ...metered, [target.tokenParam]: limit }),
    // Chat servers differ so much in how they send tool calls that no client reads them all.
    expects: {
      callIds: new Set(history.flatMap(({ tool_calls }) => objectsOf(tool_calls).map(({ id }) => id as string))),
      toolNames: objectsOf(head.tools).map(nameOf),
      wantsUsage,
    },
  };
}

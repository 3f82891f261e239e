import type { IncomingHttpHeaders } from "node:http";
import { isObject, type JsonObject, objectOf } from "../../../util/json.js";
import { Fault } from "../../fault.js";
import { apart, either, flag, listOf, matching, number, Removed, shape, text, word } from "../allow-list.js";
import type { Rebuilt } from "../openai/neutral.js";
import { checkedLimit, defaultLimit } from "../openai/output-limit.js";
import { measurePrompt } from "../openai/prompt.js";
import { notStored, outputFormat, schemaFields, toolMode } from "../openai/rules.js";
import type { ModelRequest, Target } from "../protocol.js";
import { RequestJson } from "../request-json.js";
import { fitOpenAiFormat } from "../strict-schema.js";
import { hideMedia } from "../vision.js";
import { buildInput } from "./input.js";
import { tools, toolsIn } from "./tools.js";

/** Reasoning counts against it. */
const USUAL_OUTPUT_LIMIT = 32_768;
/** Tells OpenAI that Codex has put its tools in the input. */
const LITE_HEADER = "x-openai-internal-codex-responses-lite";

const request = shape(
  {},
  {
    model: apart,
    input: apart,
    max_output_tokens: apart,
    store: notStored,
    stream: flag,
    instructions: text,
    tools,
    tool_choice: either(toolMode, shape({ type: matching(/^(function|custom)$/), name: text })),
    parallel_tool_calls: flag,
    reasoning: shape({}, { effort: word, summary: word, context: word }),
    include: listOf("include", matching(/^reasoning\.encrypted_content$/)),
    text: shape({}, { format: outputFormat(shape({ type: text }, schemaFields)), verbosity: word }),
    temperature: number,
    top_p: number,
    truncation: word,
    prompt_cache_key: text,
  },
);

/** A provider refuses a choice among tools that are no longer there. */
function dropOrphanedChoice(fields: JsonObject, input: JsonObject[], removed: Removed): void {
  const choice = fields.tool_choice;
  if (toolsIn([fields]).length === 0) fields.tools = undefined;
  if (!choice || toolsIn([fields, ...input]).some(({ name }) => !isObject(choice) || name === choice.name)) return;
  fields.tool_choice = undefined;
  removed.add("field", "tool_choice");
}

export function build(body: unknown, target: Target, removed: Removed): Rebuilt {
  const built = request(body, removed);
  if (!built) throw new Fault("invalid", "The request must be a JSON object.");
  const { model: _, input: given, max_output_tokens, stream, ...head } = built;
  const asked = checkedLimit("max_output_tokens", max_output_tokens);
  const input = buildInput(given, removed);
  dropOrphanedChoice(head, input, removed);
  hideMedia(input, target, removed);
  return { head, history: input, asked, stream: stream as boolean | undefined };
}

export function sanitise(body: unknown, headers: IncomingHttpHeaders, target: Target): ModelRequest {
  const removed = new Removed();
  const { head, history: input, asked, stream } = build(body, target, removed);
  fitOpenAiFormat(objectOf(objectOf(head.text).format), target, removed);
  const json = new RequestJson({ model: target.upstreamModel, ...head, store: false }, "input", input);
  const prompt = measurePrompt(head, input, json);
  const lite = matching(/^\w{1,16}$/)(headers[LITE_HEADER], removed);
  return {
    stream: stream === true,
    outputLimit: asked ?? defaultLimit(USUAL_OUTPUT_LIMIT, prompt, target),
    prompt,
    headers: lite ? { [LITE_HEADER]: lite } : {},
    removed: removed.toRecord(),
    keepsPromptAt: (): boolean => true,
    serialise: (limit): Buffer => json.with({ stream, max_output_tokens: limit }),
  };
}

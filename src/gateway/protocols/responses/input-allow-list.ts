import { isObject, type JsonObject } from "../../../util/json.js";
import { GatewayError } from "../../gateway-error.js";
import { type AllowListRule, allow, type RemovedCounts } from "../allow-list.js";
import { inlineImageRule, inlinePdfRule } from "../openai/allow-list-rules.js";
import { clientExecutionRules, nonEmptyListRule, toolListRule } from "./tool-allow-list.js";

const textPart = allow.object({ type: allow.string, text: allow.string });
/** Some servers require these lists, whose entries point at a provider's files and pages. */
const emptied = (kind: string): AllowListRule => allow.list(kind, () => undefined);

const parts = {
  input_text: textPart,
  output_text: allow.object(
    { type: allow.string, text: allow.string },
    { annotations: emptied("annotation"), logprobs: emptied("logprob") },
  ),
  refusal: allow.object({ type: allow.string, refusal: allow.string }),
  input_image: allow.object({ type: allow.string, image_url: inlineImageRule }, { detail: allow.keyword }),
  input_file: allow.object(
    { type: allow.string, file_data: inlinePdfRule },
    { filename: allow.string, detail: allow.keyword },
  ),
};
const content = allow.content("input_text", parts);

const known = { id: allow.string, status: allow.keyword };
const messageExtras = { type: allow.string, ...known, phase: allow.keyword };
const message = allow.either(
  allow.object({ role: allow.matching(/^(user|system|developer)$/), content }, messageExtras),
  allow.object({ role: allow.matching(/^assistant$/), content: allow.content("output_text", parts) }, messageExtras),
);

const reasoningFields = allow.object(
  { type: allow.string },
  {
    ...known,
    summary: allow.list("block", allow.byType({ summary_text: textPart })),
    content: allow.list("block", allow.byType({ reasoning_text: textPart })),
    encrypted_content: allow.string,
  },
);

/** An id with no reasoning beside it would have the provider look up a stored item. */
const reasoning: AllowListRule<JsonObject> = (value, removed) => {
  const built = reasoningFields(value, removed);
  if (!built?.id || built.encrypted_content || (built.content as unknown[] | undefined)?.length) return built;
  removed.add("field", "id");
  return { ...built, id: undefined };
};

const call = { type: allow.string, call_id: allow.string };
const called = { ...known, namespace: allow.string };
const callOutput = allow.object({ ...call, output: content }, { ...known, name: allow.string });

/** Items that the conversation makes no sense without, so a malformed one is an error. */
const ESSENTIAL = new Map<unknown, AllowListRule>([
  ["message", message],
  ["function_call", allow.object({ ...call, name: allow.string, arguments: allow.string }, called)],
  ["custom_tool_call", allow.object({ ...call, name: allow.string, input: allow.string }, called)],
  ["function_call_output", callOutput],
  ["custom_tool_call_output", callOutput],
]);

const otherItem = allow.byType({
  reasoning,
  additional_tools: allow.object(
    { type: allow.string, role: allow.matching(/^developer$/), tools: nonEmptyListRule(toolListRule) },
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

export function filterResponsesInput(value: unknown, removed: RemovedCounts): JsonObject[] {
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

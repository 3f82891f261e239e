import { isObject, type JsonObject } from "../../../util/json.js";
import { Fault } from "../../fault.js";
import {
  byType,
  either,
  listOf,
  matching,
  opaque,
  partsOf,
  type Removed,
  type Rule,
  shape,
  text,
  word,
} from "../allow-list.js";
import { inlineImage, inlinePdf } from "../openai/rules.js";
import { byClient, nonEmpty, tools } from "./tools.js";

const textPart = shape({ type: text, text });
/** Some servers require these lists, whose entries point at a provider's files and pages. */
const emptied = (kind: string): Rule => listOf(kind, () => undefined);

const parts = {
  input_text: textPart,
  output_text: shape({ type: text, text }, { annotations: emptied("annotation"), logprobs: emptied("logprob") }),
  refusal: shape({ type: text, refusal: text }),
  input_image: shape({ type: text, image_url: inlineImage }, { detail: word }),
  input_file: shape({ type: text, file_data: inlinePdf }, { filename: text, detail: word }),
};
const content = partsOf("input_text", parts);

const known = { id: text, status: word };
const messageExtras = { type: text, ...known, phase: word };
const message = either(
  shape({ role: matching(/^(user|system|developer)$/), content }, messageExtras),
  shape({ role: matching(/^assistant$/), content: partsOf("output_text", parts) }, messageExtras),
);

const reasoningFields = shape(
  { type: text },
  {
    ...known,
    summary: listOf("block", byType({ summary_text: textPart })),
    content: listOf("block", byType({ reasoning_text: textPart })),
    encrypted_content: text,
  },
);

/** An id with no reasoning beside it would have the provider look up a stored item. */
const reasoning: Rule<JsonObject> = (value, removed) => {
  const built = reasoningFields(value, removed);
  if (!built?.id || built.encrypted_content || (built.content as unknown[] | undefined)?.length) return built;
  removed.add("field", "id");
  return { ...built, id: undefined };
};

const call = { type: text, call_id: text };
const called = { ...known, namespace: text };
const callOutput = shape({ ...call, output: content }, { ...known, name: text });

/** Items that the conversation makes no sense without, so a malformed one is an error. */
const ESSENTIAL = new Map<unknown, Rule>([
  ["message", message],
  ["function_call", shape({ ...call, name: text, arguments: text }, called)],
  ["custom_tool_call", shape({ ...call, name: text, input: text }, called)],
  ["function_call_output", callOutput],
  ["custom_tool_call_output", callOutput],
]);

const otherItem = byType({
  reasoning,
  additional_tools: shape({ type: text, role: matching(/^developer$/), tools: nonEmpty(tools) }, { id: text }),
  tool_search_call: shape({ ...call, ...byClient, arguments: opaque }, known),
  tool_search_output: shape({ ...call, ...byClient, tools }, known),
});

/** `type` is optional on a message, and on a reference to a stored item. */
function typeOf(item: JsonObject): unknown {
  return item.type ?? ("role" in item ? "message" : "item_reference");
}

export function isFromModel({ role, type }: JsonObject): boolean {
  return role === "assistant" || type === "reasoning" || String(type).endsWith("_call");
}

export function buildInput(value: unknown, removed: Removed): JsonObject[] {
  if (typeof value === "string") return [{ role: "user", content: value }];
  const items: JsonObject[] = [];
  for (const [index, given] of (Array.isArray(value) ? value : []).entries()) {
    if (!isObject(given)) throw new Fault("invalid", `input.${index} must be an object.`);
    const type = typeOf(given);
    const essential = ESSENTIAL.get(type);
    const built = (essential ?? otherItem)(given, removed);
    if (isObject(built)) items.push(built);
    else if (essential) throw new Fault("invalid", `input.${index} is not a valid ${type}.`);
    else removed.add("item", type);
  }
  if (items.length === 0) throw new Fault("invalid", "input must be text, or a list with the whole conversation.");
  return items;
}

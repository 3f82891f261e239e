import { isObject, type JsonObject } from "../../../util/json.js";
import { Fault } from "../../fault.js";
import { byType, listOf, partsOf, type Removed, type Rule, shape, text, word } from "../allow-list.js";
import { inlineImage, inlinePdf } from "../openai/rules.js";

const content = partsOf("text", {
  text: shape({ type: text, text }),
  refusal: shape({ type: text, refusal: text }),
  image_url: shape({ type: text, image_url: shape({ url: inlineImage }, { detail: word }) }),
  file: shape({ type: text, file: shape({ file_data: inlinePdf }, { filename: text }) }),
});

/** Gemini refuses a replayed call that has lost its signature. */
const signed = { extra_content: shape({ google: shape({ thought_signature: text }) }) };

const toolCall = byType({
  function: shape({ id: text, type: text, function: shape({ name: text, arguments: text }) }, signed),
  custom: shape({ id: text, type: text, custom: shape({ name: text, input: text }) }),
});

const plain = shape({ role: text, content }, { name: text });
const assistantFields = shape(
  { role: text },
  {
    content,
    name: text,
    refusal: text,
    reasoning_content: text,
    reasoning: text,
    tool_calls: listOf("call", toolCall),
  },
);

/** Providers refuse an empty list of calls, and a message with neither calls nor content. */
const assistant: Rule<JsonObject> = (value, removed) => {
  const built = assistantFields(value, removed);
  if (!built || (built.tool_calls as unknown[] | undefined)?.length) return built;
  return { ...built, content: built.content ?? "", tool_calls: undefined };
};

const BY_ROLE = new Map<unknown, Rule<JsonObject>>([
  ["system", plain],
  ["developer", plain],
  ["user", plain],
  ["assistant", assistant],
  ["tool", shape({ role: text, tool_call_id: text, content })],
]);

export function buildMessages(value: unknown, removed: Removed): JsonObject[] {
  if (!Array.isArray(value) || value.length === 0) throw new Fault("invalid", "messages must be a non-empty list.");
  return value.map((given, index) => {
    const built = isObject(given) ? BY_ROLE.get(given.role)?.(given, removed) : undefined;
    if (built) return built;
    throw new Fault("invalid", `messages.${index} must have a known role, and the fields of that role.`);
  });
}

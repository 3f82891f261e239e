import { isObject, type JsonObject } from "../../../util/json.js";
import { GatewayError } from "../../gateway-error.js";
import { type AllowListRule, allow, type RemovedCounts } from "../allow-list.js";
import { inlineImageRule, inlinePdfRule } from "../openai/allow-list-rules.js";

const content = allow.content("text", {
  text: allow.object({ type: allow.string, text: allow.string }),
  refusal: allow.object({ type: allow.string, refusal: allow.string }),
  image_url: allow.object({
    type: allow.string,
    image_url: allow.object({ url: inlineImageRule }, { detail: allow.keyword }),
  }),
  file: allow.object({
    type: allow.string,
    file: allow.object({ file_data: inlinePdfRule }, { filename: allow.string }),
  }),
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
    tool_calls: allow.list("call", toolCall),
  },
);

/** Providers refuse an empty list of calls, and a message with neither calls nor content. */
const assistant: AllowListRule<JsonObject> = (value, removed) => {
  const built = assistantFields(value, removed);
  if (!built || (built.tool_calls as unknown[] | undefined)?.length) return built;
  return { ...built, content: built.content ?? "", tool_calls: undefined };
};

const BY_ROLE = new Map<unknown, AllowListRule<JsonObject>>([
  ["system", plain],
  ["developer", plain],
  ["user", plain],
  ["assistant", assistant],
  ["tool", allow.object({ role: allow.string, tool_call_id: allow.string, content })],
]);

export function filterChatMessages(value: unknown, removed: RemovedCounts): JsonObject[] {
  if (!Array.isArray(value) || value.length === 0)
    throw new GatewayError("invalid", "messages must be a non-empty list.");
  return value.map((given, index) => {
    const built = isObject(given) ? BY_ROLE.get(given.role)?.(given, removed) : undefined;
    if (built) return built;
    throw new GatewayError("invalid", `messages.${index} must have a known role, and the fields of that role.`);
  });
}

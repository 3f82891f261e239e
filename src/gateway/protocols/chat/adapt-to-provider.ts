import { type ChatQuirks, OPENAI_ONLY_FIELDS } from "../../../config/providers.js";
import { isObject, type JsonObject, objectOrEmpty, objectsInArray, stringOrEmpty } from "../../../util/json.js";
import type { RequestRemovalCounts } from "../allow-list.js";
import type { TargetModel } from "../protocol-interface.js";
import { answerFormatInstruction } from "../relax-output-schema.js";
import { toMistralHistory } from "./mistral.js";
import { isSystemMessage, toChatContent, toChatParts } from "./normalise-history.js";

const NO_PDF = { type: "text", text: "[A PDF was left out here: this model's provider takes none.]" };
const OLD_IMAGE = {
  type: "text",
  text: "[An earlier image was left out here: this model's provider takes only a few.]",
};

function dropFields(head: JsonObject, quirks: ChatQuirks | undefined, removed: RequestRemovalCounts): void {
  const unknown = OPENAI_ONLY_FIELDS.filter((field) => !quirks?.openAiFields?.includes(field));
  for (const field of [...unknown, ...(quirks?.refusedFields ?? [])]) {
    if (head[field] === undefined) continue;
    if (field === "tool_choice" && head.tool_choice === "none") head.tools = undefined;
    if (field !== "store") removed.add("field", field);
    head[field] = undefined;
  }
}

/** The server checks the answer against the task's schema in any case. */
function moveFormatToInstructions(head: JsonObject, history: JsonObject[], removed: RequestRemovalCounts): void {
  const { type, json_schema } = objectOrEmpty(head.response_format);
  head.response_format = undefined;
  if (type !== "json_schema" && type !== "json_object") return;
  removed.add("field", "response_format");
  const text = answerFormatInstruction(objectOrEmpty(json_schema).schema ?? { type: "object" });
  const [first] = history;
  if (first && isSystemMessage(first))
    first.content = toChatContent([...toChatParts(first.content), { type: "text", text }]);
  else history.unshift({ role: "system", content: text });
}

function keepLatestImages(history: JsonObject[], maxImages: number, removed: RequestRemovalCounts): void {
  let seen = 0;
  for (const { content } of history.toReversed()) {
    if (!Array.isArray(content)) continue;
    for (let index = content.length - 1; index >= 0; index--) {
      if (content[index].type !== "image_url" || ++seen <= maxImages) continue;
      content[index] = OLD_IMAGE;
      removed.add("block", "image_url");
    }
  }
}

function simplifyTools(head: JsonObject, quirks: ChatQuirks): void {
  for (const { function: fields } of objectsInArray(head.tools)) {
    if (!isObject(fields)) continue;
    fields.strict = undefined;
    // Mistral requires the field, and Gemini refuses an object with no properties.
    if (!quirks.signsCalls) fields.parameters ??= { type: "object", properties: {} };
  }
}

function simplifyMessage(message: JsonObject, quirks: ChatQuirks, removed: RequestRemovalCounts): void {
  if (isSystemMessage(message)) message.role = "system";
  message.content ||= message.refusal ?? message.content;
  Object.assign(message, { name: undefined, refusal: undefined, reasoning_details: undefined });
  if (!quirks.signsCalls) for (const call of objectsInArray(message.tool_calls)) call.extra_content = undefined;
  if (!Array.isArray(message.content)) return;
  const parts = toChatParts(message.content).map((part) => {
    if (part.type !== "file") return part;
    removed.add("block", "file");
    return NO_PDF;
  });
  message.content = toChatContent(parts);
}

function placeReasoning(message: JsonObject, { reasoningField, requiresReasoning }: ChatQuirks): void {
  const text = stringOrEmpty(message.reasoning_content) || stringOrEmpty(message.reasoning);
  Object.assign(message, { reasoning: undefined, reasoning_content: undefined });
  if (requiresReasoning) message.content ??= "";
  if (!reasoningField || !(text || requiresReasoning)) return;
  if (reasoningField !== "content") message[reasoningField] = text;
  else if (message.content || message.tool_calls) {
    const thinking = { type: "thinking", thinking: [{ type: "text", text }] };
    message.content = [thinking, ...toChatParts(message.content || [])];
  }
}

/** Turns a Chat request into one that its provider accepts. It changes `head`, and gives the history to send. */
export function adaptChatToProvider(
  head: JsonObject,
  history: JsonObject[],
  { provider }: TargetModel,
  removed: RequestRemovalCounts,
): JsonObject[] {
  const quirks = provider?.quirks.chat;
  dropFields(head, quirks, removed);
  if (!quirks) return history;
  if (quirks.answerFormat === "never" || (quirks.answerFormat === "withoutTools" && head.tools)) {
    moveFormatToInstructions(head, history, removed);
  }
  if (quirks.maxImages) keepLatestImages(history, quirks.maxImages, removed);
  if (quirks.basic) simplifyTools(head, quirks);
  for (const message of history) {
    if (quirks.basic) simplifyMessage(message, quirks, removed);
    if (message.role === "assistant") placeReasoning(message, quirks);
  }
  return quirks.strictTurns ? toMistralHistory(history) : history;
}

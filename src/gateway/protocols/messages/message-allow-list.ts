import { isObject, type JsonObject } from "../../../util/json.js";
import { GatewayError } from "../../gateway-error.js";
import { type AllowRule, allow, type RequestRemovalCounts } from "../allow-list.js";
import { isEncodedReasoning } from "../reasoning-block.js";

export interface AnthropicMessage extends JsonObject {
  role: "user" | "assistant";
  content: string | JsonObject[];
}

export const cacheControlRule = allow.object(
  { type: allow.matching(/^ephemeral$/) },
  { ttl: allow.matching(/^(5m|1h)$/) },
);
const cached = { cache_control: cacheControlRule };

// Inline data is never a URL, even to a server that would fetch one from that field.
const inline: AllowRule<string> = (value) => (typeof value === "string" && !value.includes(":") ? value : undefined);

const textBlock = allow.typed({ text: allow.string }, cached);
const imageSource = allow.object({
  type: allow.matching(/^base64$/),
  media_type: allow.matching(/^image\/[\w.+-]+$/),
  data: inline,
});
const image = allow.typed({ source: imageSource }, cached);
const documentSource = allow.byType({
  base64: allow.typed({ media_type: allow.matching(/^application\/pdf$/), data: inline }),
  text: allow.typed({ media_type: allow.matching(/^text\/plain$/), data: allow.string }),
  content: allow.typed({ content: allow.content("text", { text: textBlock, image }) }),
});
const document = allow.typed({ source: documentSource }, { title: allow.string, context: allow.string, ...cached });

const messageContent = allow.content("text", {
  text: textBlock,
  image,
  document,
  thinking: allow.typed({ thinking: allow.string }, { signature: allow.string }),
  redacted_thinking: allow.typed({ data: allow.string }),
  tool_use: allow.typed({ id: allow.string, name: allow.string, input: allow.anyObject }, cached),
  tool_result: allow.typed(
    { tool_use_id: allow.string },
    { content: allow.content("text", { text: textBlock, image, document }), is_error: allow.boolean, ...cached },
  ),
});

export const systemContentRule = allow.either(allow.string, allow.list("block", allow.byType({ text: textBlock })));

const message = allow.either(
  allow.object({ role: allow.matching(/^(user|assistant)$/), content: messageContent }),
  allow.object({ role: allow.matching(/^system$/), content: systemContentRule }),
);

export function toContentBlocks(content: AnthropicMessage["content"]): JsonObject[] {
  if (typeof content !== "string") return content;
  return content ? [{ type: "text", text: content }] : [];
}

/**
 * Rebuilds the history. Many servers refuse a `system` message in it, so its text joins the user turn before it,
 * or else the one after. That leaves the prefix as it was, and never parts a tool call from its result.
 */
export function filterAnthropicMessages(value: unknown, removed: RequestRemovalCounts): AnthropicMessage[] {
  if (!Array.isArray(value) || value.length === 0)
    throw new GatewayError("invalid", "messages must be a non-empty list.");
  const history: AnthropicMessage[] = [];
  let pending: JsonObject[] = [];
  const flushPending = (): void => {
    if (pending.length > 0) history.push({ role: "user", content: pending });
    pending = [];
  };
  for (const [index, given] of value.entries()) {
    const built = message(given, removed);
    if (!isObject(built)) throw new GatewayError("invalid", `messages.${index} must have a known role, and content.`);
    const content = built.content as AnthropicMessage["content"];
    const last = history.at(-1);
    if (built.role === "system") {
      if (last?.role === "user") last.content = toContentBlocks(last.content);
      const target = last?.role === "user" ? toContentBlocks(last.content) : pending;
      for (const block of toContentBlocks(content)) target.push(block);
    } else if (built.role === "user") {
      history.push({ role: "user", content: pending.length > 0 ? [...toContentBlocks(content), ...pending] : content });
      pending = [];
    } else {
      flushPending();
      history.push({ role: "assistant", content });
    }
  }
  flushPending();
  return history;
}

export function isThinkingBlock({ type }: JsonObject): boolean {
  return type === "thinking" || type === "redacted_thinking";
}

function isUnsigned({ type, signature }: JsonObject): boolean {
  return type === "thinking" && (!signature || isEncodedReasoning(signature));
}

/** Anthropic refuses thinking that it has not signed, as is left in a history by another model. */
export function withoutUnsignedThinking(
  history: AnthropicMessage[],
  removed: RequestRemovalCounts,
): AnthropicMessage[] {
  return history.flatMap((entry) => {
    if (typeof entry.content === "string" || !entry.content.some(isUnsigned)) return entry;
    removed.add("block", "thinking");
    const content = entry.content.filter((block) => !isUnsigned(block));
    return content.length > 0 ? { ...entry, content } : [];
  });
}

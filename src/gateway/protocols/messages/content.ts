import { isObject, type JsonObject } from "../../../util/json.js";
import { Fault } from "../../fault.js";
import {
  byType,
  either,
  flag,
  listOf,
  matching,
  opaque,
  partsOf,
  type Removed,
  type Rule,
  shape,
  text,
} from "../allow-list.js";
import { isPacked } from "../seal.js";

export interface Message {
  role: "user" | "assistant";
  content: string | JsonObject[];
}

export const cacheControl = shape({ type: matching(/^ephemeral$/) }, { ttl: matching(/^(5m|1h)$/) });
const cached = { cache_control: cacheControl };

// Inline data is never a URL, even to a server that would fetch one from that field.
const inline: Rule<string> = (value) => (typeof value === "string" && !value.includes(":") ? value : undefined);

const textBlock = shape({ type: text, text }, cached);
const imageSource = shape({ type: matching(/^base64$/), media_type: matching(/^image\/[\w.+-]+$/), data: inline });
const image = shape({ type: text, source: imageSource }, cached);
const documentSource = byType({
  base64: shape({ type: text, media_type: matching(/^application\/pdf$/), data: inline }),
  text: shape({ type: text, media_type: matching(/^text\/plain$/), data: text }),
  content: shape({ type: text, content: partsOf("text", { text: textBlock, image }) }),
});
const document = shape({ type: text, source: documentSource }, { title: text, context: text, ...cached });

const messageContent = partsOf("text", {
  text: textBlock,
  image,
  document,
  thinking: shape({ type: text, thinking: text }, { signature: text }),
  redacted_thinking: shape({ type: text, data: text }),
  tool_use: shape({ type: text, id: text, name: text, input: opaque }, cached),
  tool_result: shape(
    { type: text, tool_use_id: text },
    { content: partsOf("text", { text: textBlock, image, document }), is_error: flag, ...cached },
  ),
});

export const systemContent = either(text, listOf("block", byType({ text: textBlock })));

const message = either(
  shape({ role: matching(/^(user|assistant)$/), content: messageContent }),
  shape({ role: matching(/^system$/), content: systemContent }),
);

export function blocksOf(content: Message["content"]): JsonObject[] {
  if (typeof content !== "string") return content;
  return content ? [{ type: "text", text: content }] : [];
}

/**
 * Rebuilds the history. Many servers refuse a `system` message in it, so its text joins the user turn before it,
 * or else the one after. That leaves the prefix as it was, and never parts a tool call from its result.
 */
export function buildMessages(value: unknown, removed: Removed): Message[] {
  if (!Array.isArray(value) || value.length === 0) throw new Fault("invalid", "messages must be a non-empty list.");
  const history: Message[] = [];
  let held: JsonObject[] = [];
  const releaseHeld = (): void => {
    if (held.length > 0) history.push({ role: "user", content: held });
    held = [];
  };
  for (const [index, given] of value.entries()) {
    const built = message(given, removed);
    if (!isObject(built)) throw new Fault("invalid", `messages.${index} must have a known role, and content.`);
    const content = built.content as Message["content"];
    const last = history.at(-1);
    if (built.role === "system") {
      if (last?.role === "user") last.content = blocksOf(last.content);
      const target = last?.role === "user" ? blocksOf(last.content) : held;
      for (const block of blocksOf(content)) target.push(block);
    } else if (built.role === "user") {
      history.push({ role: "user", content: held.length > 0 ? [...blocksOf(content), ...held] : content });
      held = [];
    } else {
      releaseHeld();
      history.push({ role: "assistant", content });
    }
  }
  releaseHeld();
  return history;
}

function isUnsigned({ type, signature }: JsonObject): boolean {
  return type === "thinking" && (!signature || isPacked(signature));
}

/** Anthropic refuses thinking that it has not signed, as is left in a history by another model. */
export function withoutUnsigned(history: Message[], removed: Removed): Message[] {
  return history.flatMap((entry) => {
    if (typeof entry.content === "string" || !entry.content.some(isUnsigned)) return entry;
    removed.add("block", "thinking");
    const content = entry.content.filter((block) => !isUnsigned(block));
    return content.length > 0 ? { ...entry, content } : [];
  });
}

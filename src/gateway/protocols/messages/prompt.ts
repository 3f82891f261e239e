import { isObject, type JsonObject } from "../../../util/json.js";
import { ALLOWANCE, type Extras, type Prompt, type PromptPart, TYPICAL } from "../../budget/input-bound.js";
import type { RequestJson } from "../request-json.js";
import { blocksOf, type Message } from "./content.js";

function addMedia(extras: Extras, content: unknown): void {
  if (!Array.isArray(content)) return;
  for (const block of content as JsonObject[]) {
    extras.bound += ALLOWANCE.block;
    const source = isObject(block.source) ? block.source : block;
    if (source.type !== "base64") {
      addMedia(extras, source.content);
      continue;
    }
    const bytes = (source.data as string).length;
    extras.mediaBytes += bytes;
    extras.bound += block.type === "image" ? ALLOWANCE.image : Number.POSITIVE_INFINITY;
    extras.estimate += block.type === "image" ? TYPICAL.imageTokens : bytes / TYPICAL.pdfBytesPerToken;
  }
}

function extrasOf(messages: Message[]): Extras {
  const extras = { bound: messages.length * ALLOWANCE.message, estimate: 0, mediaBytes: 0 };
  for (const { content } of messages) addMedia(extras, content);
  return extras;
}

function boundOfTools(tools: JsonObject[] = []): number {
  const each = tools.map((tool) => ("input_schema" in tool ? ALLOWANCE.tool : ALLOWANCE.providerDefinedTool));
  return each.reduce((sum, tokens) => sum + tokens, tools.length > 0 ? ALLOWANCE.preamble : 0);
}

/** Clients move their cache breakpoints on every turn, which changes no token. */
function identityOf({ role, content }: Message, sent: Buffer): Buffer {
  if (Array.isArray(content) && !content.some((block) => block.cache_control)) return sent;
  const plain = blocksOf(content).map((block) => ({ ...block, cache_control: undefined }));
  return Buffer.from(JSON.stringify({ role, content: plain }));
}

function* partsOf(head: JsonObject, messages: Message[], json: RequestJson): Iterable<PromptPart> {
  const reasoning = JSON.stringify([head.thinking, head.context_management]);
  yield { identity: json.opening, bound: Number.POSITIVE_INFINITY };
  yield { identity: reasoning, bound: Number.POSITIVE_INFINITY };
  for (const [index, message] of messages.entries()) {
    const identity = identityOf(message, json.entries[index] as Buffer);
    const extras = extrasOf([message]);
    yield { identity, bound: identity.length - extras.mediaBytes + extras.bound };
  }
}

/** Sizes a request. `head` is all that it holds besides the messages. */
export function measurePrompt(head: JsonObject, messages: Message[], json: RequestJson): Prompt {
  const extras = extrasOf(messages);
  const textBytes = json.bytes - extras.mediaBytes;
  const preambles = boundOfTools(head.tools as JsonObject[]) + (head.output_config ? ALLOWANCE.preamble : 0);
  return {
    bound: ALLOWANCE.request + preambles + textBytes + extras.bound,
    estimate: Math.ceil(textBytes / TYPICAL.bytesPerToken + extras.estimate),
    parts: [...partsOf(head, messages, json)],
  };
}

import { isObject, type JsonObject } from "../../../util/json.js";
import {
  MAX_TOKEN_OVERHEAD,
  type PromptOverhead,
  type PromptPartSize,
  type PromptSize,
  TOKEN_ESTIMATES,
} from "../../budget/prompt-size.js";
import type { SerialisedRequest } from "../serialised-request.js";
import { type AnthropicMessage, toContentBlocks } from "./message-allow-list.js";

function addMedia(overhead: PromptOverhead, content: unknown): void {
  if (!Array.isArray(content)) return;
  for (const block of content as JsonObject[]) {
    overhead.bound += MAX_TOKEN_OVERHEAD.block;
    const source = isObject(block.source) ? block.source : block;
    if (source.type !== "base64") {
      addMedia(overhead, source.content);
      continue;
    }
    const bytes = (source.data as string).length;
    overhead.mediaBytes += bytes;
    overhead.bound += block.type === "image" ? MAX_TOKEN_OVERHEAD.image : Number.POSITIVE_INFINITY;
    overhead.estimate +=
      block.type === "image" ? TOKEN_ESTIMATES.imageTokens : bytes / TOKEN_ESTIMATES.pdfBytesPerToken;
  }
}

function measureOverhead(messages: AnthropicMessage[]): PromptOverhead {
  const overhead = { bound: messages.length * MAX_TOKEN_OVERHEAD.message, estimate: 0, mediaBytes: 0 };
  for (const { content } of messages) addMedia(overhead, content);
  return overhead;
}

function boundOfTools(tools: JsonObject[] = []): number {
  const each = tools.map((tool) =>
    "input_schema" in tool ? MAX_TOKEN_OVERHEAD.tool : MAX_TOKEN_OVERHEAD.providerDefinedTool,
  );
  return each.reduce((sum, tokens) => sum + tokens, tools.length > 0 ? MAX_TOKEN_OVERHEAD.preamble : 0);
}

/** Clients move their cache breakpoints on every turn, which changes no token. */
function identityOf({ role, content }: AnthropicMessage, sent: Buffer): Buffer {
  if (Array.isArray(content) && !content.some((block) => block.cache_control)) return sent;
  const plain = toContentBlocks(content).map((block) => ({ ...block, cache_control: undefined }));
  return Buffer.from(JSON.stringify({ role, content: plain }));
}

function* measureParts(
  head: JsonObject,
  messages: AnthropicMessage[],
  json: SerialisedRequest,
): Iterable<PromptPartSize> {
  const reasoning = JSON.stringify([head.thinking, head.context_management]);
  yield { identity: json.opening, bound: Number.POSITIVE_INFINITY };
  yield { identity: reasoning, bound: Number.POSITIVE_INFINITY };
  for (const [index, message] of messages.entries()) {
    const identity = identityOf(message, json.entries[index] as Buffer);
    const overhead = measureOverhead([message]);
    yield { identity, bound: identity.length - overhead.mediaBytes + overhead.bound };
  }
}

/** Sizes a request. `head` is all that it holds besides the messages. */
export function measureMessagesPrompt(
  head: JsonObject,
  messages: AnthropicMessage[],
  json: SerialisedRequest,
): PromptSize {
  const overhead = measureOverhead(messages);
  const textBytes = json.bytes - overhead.mediaBytes;
  const preambles = boundOfTools(head.tools as JsonObject[]) + (head.output_config ? MAX_TOKEN_OVERHEAD.preamble : 0);
  return {
    bound: MAX_TOKEN_OVERHEAD.request + preambles + textBytes + overhead.bound,
    estimate: Math.ceil(textBytes / TOKEN_ESTIMATES.bytesPerToken + overhead.estimate),
    parts: [...measureParts(head, messages, json)],
  };
}

import { ALLOWANCE, type Prompt, type PromptPart, TYPICAL } from "../../budget/input-bound.js";
import { isObject, type JsonObject } from "../json.js";
import { blocksOf, type Message } from "./content.js";

/** What a part of the prompt costs beyond its text, and how much of its JSON is not text at all. */
interface Extras {
  bound: number;
  estimate: number;
  mediaBytes: number;
}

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

function* partsOf(head: object, messages: Message[]): Iterable<PromptPart> {
  yield { identity: JSON.stringify(head), bound: Number.POSITIVE_INFINITY };
  for (const message of messages) {
    // Clients move their cache breakpoints on every turn, which changes no token.
    const content = blocksOf(message.content).map((block) => ({ ...block, cache_control: undefined }));
    const identity = JSON.stringify({ role: message.role, content });
    const extras = extrasOf([message]);
    yield { identity, bound: Buffer.byteLength(identity) - extras.mediaBytes + extras.bound };
  }
}

/** Sizes a request whose outgoing JSON has `jsonBytes`. `head` is all that it holds besides the messages. */
export function measurePrompt(head: JsonObject, messages: Message[], jsonBytes: number): Prompt {
  const extras = extrasOf(messages);
  const textBytes = jsonBytes - extras.mediaBytes;
  const preambles = boundOfTools(head.tools as JsonObject[]) + (head.output_config ? ALLOWANCE.preamble : 0);
  return {
    bound: ALLOWANCE.request + preambles + textBytes + extras.bound,
    estimate: Math.ceil(textBytes / TYPICAL.bytesPerToken + extras.estimate),
    parts: () => partsOf(head, messages),
  };
}

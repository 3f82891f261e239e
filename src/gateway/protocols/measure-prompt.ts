import { isObject, type JsonObject } from "../../util/json.js";
import { type PromptPartSize, type PromptSize, TOKEN_ESTIMATE_RATIOS, TOKEN_OVERHEAD } from "../budget/prompt-size.js";
import type { SerialisedRequest } from "./serialised-request.js";

/** What some entries of a prompt cost beyond their text, and how much of their JSON is not text at all. */
interface Overhead {
  bound: number;
  estimate: number;
  mediaBytes: number;
}

type AddOverhead = (overhead: Overhead, entry: JsonObject) => void;

function addMedia(overhead: Overhead, isImage: boolean, bytes: number): void {
  overhead.mediaBytes += bytes;
  overhead.bound += isImage ? TOKEN_OVERHEAD.image : Number.POSITIVE_INFINITY;
  overhead.estimate += isImage ? TOKEN_ESTIMATE_RATIOS.imageTokens : bytes / TOKEN_ESTIMATE_RATIOS.pdfBytesPerToken;
}

/** Also adds the entry's overhead to the prompt's. */
function measurePart(overhead: Overhead, identity: Buffer, entry: JsonObject, add: AddOverhead): PromptPartSize {
  const own = { bound: TOKEN_OVERHEAD.message, estimate: 0, mediaBytes: 0 };
  add(own, entry);
  overhead.bound += own.bound;
  overhead.estimate += own.estimate;
  overhead.mediaBytes += own.mediaBytes;
  return { identity, bound: identity.length - own.mediaBytes + own.bound };
}

function toSize(json: SerialisedRequest, overhead: Overhead, parts: PromptPartSize[]): PromptSize {
  const textBytes = json.bytes - overhead.mediaBytes;
  return {
    bound: TOKEN_OVERHEAD.request + textBytes + overhead.bound,
    estimate: Math.ceil(textBytes / TOKEN_ESTIMATE_RATIOS.bytesPerToken + overhead.estimate),
    parts: [{ identity: json.opening, bound: Number.POSITIVE_INFINITY }, ...parts],
  };
}

/** The lists in a sanitised request that hold parts, calls or tools. None is the agent's own data. */
const OPENAI_LISTS = ["content", "output", "tool_calls", "tools"];

function addOpenAiEntry(overhead: Overhead, entry: JsonObject): void {
  const image = isObject(entry.image_url) ? entry.image_url.url : entry.image_url;
  const media = image ?? (isObject(entry.file) ? entry.file : entry).file_data;
  if (typeof media === "string") addMedia(overhead, media === image, media.length);
  if (entry.tools) overhead.bound += TOKEN_OVERHEAD.preamble;
  for (const key of OPENAI_LISTS) {
    const list = entry[key];
    if (!Array.isArray(list)) continue;
    for (const child of list) {
      overhead.bound += key === "tools" ? TOKEN_OVERHEAD.tool : TOKEN_OVERHEAD.block;
      addOpenAiEntry(overhead, child);
    }
  }
}

/** Sizes a Chat or Responses request. `head` is all that it holds besides the history. */
export function measureOpenAiPrompt(head: JsonObject, history: JsonObject[], json: SerialisedRequest): PromptSize {
  const overhead: Overhead = { bound: TOKEN_OVERHEAD.message, estimate: 0, mediaBytes: 0 };
  addOpenAiEntry(overhead, head);
  if (head.response_format || head.text) overhead.bound += TOKEN_OVERHEAD.preamble;
  const parts = history.map((entry, index) =>
    measurePart(overhead, json.entries[index] as Buffer, entry, addOpenAiEntry),
  );
  return toSize(json, overhead, parts);
}

function addBlocks(overhead: Overhead, { content }: JsonObject): void {
  for (const block of Array.isArray(content) ? content : []) {
    overhead.bound += TOKEN_OVERHEAD.block;
    const source = isObject(block.source) ? block.source : block;
    if (source.type === "base64") addMedia(overhead, block.type === "image", source.data.length);
    else addBlocks(overhead, source);
  }
}

/** Clients move their cache breakpoints on every turn, which changes no token. */
function withoutCacheMarkers({ role, content }: JsonObject, sent: Buffer): Buffer {
  if (Array.isArray(content) && !content.some((block) => block.cache_control)) return sent;
  const blocks = Array.isArray(content) ? content : content ? [{ type: "text", text: content }] : [];
  return Buffer.from(JSON.stringify({ role, content: blocks.map((each) => ({ ...each, cache_control: undefined })) }));
}

/** The same for an Anthropic Messages request. */
export function measureMessagesPrompt(head: JsonObject, messages: JsonObject[], json: SerialisedRequest): PromptSize {
  const overhead: Overhead = { bound: 0, estimate: 0, mediaBytes: 0 };
  for (const tool of (head.tools ?? []) as JsonObject[]) {
    overhead.bound += "input_schema" in tool ? TOKEN_OVERHEAD.tool : TOKEN_OVERHEAD.providerDefinedTool;
  }
  if (head.tools) overhead.bound += TOKEN_OVERHEAD.preamble;
  if (head.output_config) overhead.bound += TOKEN_OVERHEAD.preamble;
  const thinking = JSON.stringify([head.thinking, head.context_management]);
  const parts = messages.map((message, index) =>
    measurePart(overhead, withoutCacheMarkers(message, json.entries[index] as Buffer), message, addBlocks),
  );
  return toSize(json, overhead, [{ identity: thinking, bound: Number.POSITIVE_INFINITY }, ...parts]);
}

import { isObject, type JsonObject } from "../../../util/json.js";
import {
  MAX_TOKEN_OVERHEAD,
  type PromptOverhead,
  type PromptPartSize,
  type PromptSize,
  TOKEN_ESTIMATES,
} from "../../budget/prompt-size.js";
import type { SerialisedRequest } from "../serialised-request.js";

/** The lists in a rebuilt request that hold parts, calls or tools. None is the agent's own data. */
const LISTS = ["content", "output", "tool_calls", "tools"];

function addOverhead(overhead: PromptOverhead, entry: JsonObject): void {
  const image = isObject(entry.image_url) ? entry.image_url.url : entry.image_url;
  const pdf = (isObject(entry.file) ? entry.file : entry).file_data;
  if (typeof image === "string") {
    overhead.mediaBytes += image.length;
    overhead.bound += MAX_TOKEN_OVERHEAD.image;
    overhead.estimate += TOKEN_ESTIMATES.imageTokens;
  } else if (typeof pdf === "string") {
    overhead.mediaBytes += pdf.length;
    overhead.bound = Number.POSITIVE_INFINITY;
    overhead.estimate += pdf.length / TOKEN_ESTIMATES.pdfBytesPerToken;
  }
  if (entry.tools) overhead.bound += MAX_TOKEN_OVERHEAD.preamble;
  for (const key of LISTS) {
    const list = entry[key];
    for (const child of Array.isArray(list) ? list : []) {
      overhead.bound += key === "tools" ? MAX_TOKEN_OVERHEAD.tool : MAX_TOKEN_OVERHEAD.block;
      addOverhead(overhead, child);
    }
  }
}

function measureOverhead(entries: JsonObject[]): PromptOverhead {
  const overhead = { bound: entries.length * MAX_TOKEN_OVERHEAD.message, estimate: 0, mediaBytes: 0 };
  for (const entry of entries) addOverhead(overhead, entry);
  return overhead;
}

function* measureParts(history: JsonObject[], json: SerialisedRequest): Iterable<PromptPartSize> {
  yield { identity: json.opening, bound: Number.POSITIVE_INFINITY };
  for (const [index, entry] of history.entries()) {
    const identity = json.entries[index] as Buffer;
    const overhead = measureOverhead([entry]);
    yield { identity, bound: identity.length - overhead.mediaBytes + overhead.bound };
  }
}

/** Sizes a Chat or Responses request. `head` is all that it holds besides the history. */
export function measureOpenAiPrompt(head: JsonObject, history: JsonObject[], json: SerialisedRequest): PromptSize {
  const overhead = measureOverhead([head, ...history]);
  const textBytes = json.bytes - overhead.mediaBytes;
  const formatPreamble = head.response_format || head.text ? MAX_TOKEN_OVERHEAD.preamble : 0;
  return {
    bound: MAX_TOKEN_OVERHEAD.request + formatPreamble + textBytes + overhead.bound,
    estimate: Math.ceil(textBytes / TOKEN_ESTIMATES.bytesPerToken + overhead.estimate),
    parts: [...measureParts(history, json)],
  };
}

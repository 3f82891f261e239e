import { isObject, type JsonObject } from "../../../util/json.js";
import { ALLOWANCE, type Extras, type Prompt, type PromptPart, TYPICAL } from "../../budget/input-bound.js";
import type { RequestJson } from "../request-json.js";

/** The lists in a rebuilt request that hold parts, calls or tools. None is the agent's own data. */
const LISTS = ["content", "output", "tool_calls", "tools"];

function addExtras(extras: Extras, entry: JsonObject): void {
  const image = isObject(entry.image_url) ? entry.image_url.url : entry.image_url;
  const pdf = (isObject(entry.file) ? entry.file : entry).file_data;
  if (typeof image === "string") {
    extras.mediaBytes += image.length;
    extras.bound += ALLOWANCE.image;
    extras.estimate += TYPICAL.imageTokens;
  } else if (typeof pdf === "string") {
    extras.mediaBytes += pdf.length;
    extras.bound = Number.POSITIVE_INFINITY;
    extras.estimate += pdf.length / TYPICAL.pdfBytesPerToken;
  }
  if (entry.tools) extras.bound += ALLOWANCE.preamble;
  for (const key of LISTS) {
    const list = entry[key];
    for (const child of Array.isArray(list) ? list : []) {
      extras.bound += key === "tools" ? ALLOWANCE.tool : ALLOWANCE.block;
      addExtras(extras, child);
    }
  }
}

function extrasOf(entries: JsonObject[]): Extras {
  const extras = { bound: entries.length * ALLOWANCE.message, estimate: 0, mediaBytes: 0 };
  for (const entry of entries) addExtras(extras, entry);
  return extras;
}

function* partsOf(history: JsonObject[], json: RequestJson): Iterable<PromptPart> {
  yield { identity: json.opening, bound: Number.POSITIVE_INFINITY };
  for (const [index, entry] of history.entries()) {
    const identity = json.entries[index] as Buffer;
    const extras = extrasOf([entry]);
    yield { identity, bound: identity.length - extras.mediaBytes + extras.bound };
  }
}

/** Sizes a Chat or Responses request. `head` is all that it holds besides the history. */
export function measurePrompt(head: JsonObject, history: JsonObject[], json: RequestJson): Prompt {
  const extras = extrasOf([head, ...history]);
  const textBytes = json.bytes - extras.mediaBytes;
  const formatPreamble = head.response_format || head.text ? ALLOWANCE.preamble : 0;
  return {
    bound: ALLOWANCE.request + formatPreamble + textBytes + extras.bound,
    estimate: Math.ceil(textBytes / TYPICAL.bytesPerToken + extras.estimate),
    parts: [...partsOf(history, json)],
  };
}

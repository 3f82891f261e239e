// Tells a text that tries to make a call, in a way that cannot be run, from one that only quotes a call.
import type { ToolOffer } from "../protocols/neutral-form.js";
import { endsWithIntent } from "./early-stop.js";
import { readLooseJson } from "./loose-json.js";
import { findTool } from "./mend-call.js";
import { QuoteTracker } from "./quote-tracker.js";
import { CALL_LOOKAHEAD_CHARS, parseTextToolCalls, type TextToolCall } from "./text-call-formats.js";

/** How far back the words that introduce a call are read. */
const INTRODUCTION_CHARS = 300;
/** One of these is in the last clause. The lookahead leaves out a file's name, such as `example.txt`. */
const QUOTING_WORDS =
  /\b(?:e\.g\.|(?:examples?|for instance|such as|looks (?:like|so)|says|said|reads|contains|writes|wrote|shows|prints|fixture|sample|quoted?|shape|syntax)\b(?![./_-]\w))[^,]{0,40}$/i;

/** How calls begin and end in shapes that are not read. A head's group is the tool's name. */
const OTHER_SHAPES: [head: RegExp, end: RegExp][] = [
  // Python's syntax, which Llama 3.2 and 4 use
  [/^\[?([\w.]{1,64})\((?:\s{0,16}\w{1,64} ?=|\{)/gm, /\)\]?$/],
  [/^<(\w{1,64})>\s{0,16}<\w{1,64}>/gm, /<\/\w+>\s*<\/\w+>$/],
  [/^<invoke name="([^"<>]{1,256})">/gm, /<\/invoke>$/],
  [
    /\{\s{0,16}"(?:name|tool|tool_name|action)": ?"([^"]{1,256})",\s{0,16}"(?:arguments|parameters|args|\w{0,8}input)":/g,
    /[}\]]\s*(?:<\/\w+>)?$/,
  ],
];
const MAX_HEADS = 16;

export function callsAnyOfferedTool(calls: TextToolCall[], { tools }: ToolOffer): boolean {
  return calls.some(({ name }) => findTool({ name }, tools));
}

/** The words before a place, without the white space after them. */
export function textBefore(text: string, at: number): string {
  return text.slice(Math.max(0, at - INTRODUCTION_CHARS), at).trimEnd();
}

/** Whether a text's last sentence presents what follows as an example, or as what something else says. */
export function introducesQuotation(before: string): boolean {
  const sentence = before.split(/\n|(?<=[.!?]) +(?=[A-Z])/).at(-1) ?? "";
  return QUOTING_WORDS.test(sentence) && !endsWithIntent(before);
}

/** Whether an unreadable call has enough of the signs of a real one. */
export function looksLikeAttemptedCall(
  text: string,
  at: number,
  isBare: boolean,
  startsLine: boolean,
  offer: ToolOffer,
): boolean {
  const [head = ""] = text.slice(at, at + CALL_LOOKAHEAD_CHARS).split(/`|~~~/, 1);
  const namesTool = (head.match(/[\w.-]+/g) ?? []).slice(0, 12).some((name) => findTool({ name }, offer.tools));
  if (isBare) return namesTool && /["'](arguments|parameters)["']/.test(head) && !readLooseJson(text, at);
  return [startsLine, namesTool, !/[.!?]$/.test(text)].filter(Boolean).length >= 2;
}

/** A reply that is only a call in code is never run, but it is no answer either. */
export function isOnlyCallInCodeMarkup(text: string, offer: ToolOffer): boolean {
  const [opening, mark = ""] = /^\s*(`)(?!`)|^(?:\s*\n)?(?: {4}|\t)/.exec(text) ?? [];
  if (!opening || !text.endsWith(mark)) return false;
  const { calls, end } = parseTextToolCalls(text, opening.length);
  return text.slice(end).trim() === mark && callsAnyOfferedTool(calls, offer);
}

/** Nor is one with a fence that holds only calls, unless the words before the fence say that it is a quotation. */
export function hasCallInCodeFence(text: string, offer: ToolOffer): boolean {
  let fences = 0;
  for (const { 0: opening, index } of text.matchAll(/(?:```|~~~)[\w-]{0,16}[ \r]{0,4}\n(?=\s{0,16}[<[{])/g)) {
    if (++fences > MAX_HEADS) break;
    const { calls, end } = parseTextToolCalls(text, index + opening.length);
    if (!callsAnyOfferedTool(calls, offer) || !/^\s*(?:```|~~~|$)/.test(text.slice(end, end + 32))) continue;
    const before = textBefore(text, index).replace(/[`~]+$/, "");
    if (!/(?:^|\n) {0,3}>[ >]*$/.test(before) && !introducesQuotation(before.trimEnd())) return true;
  }
  return false;
}

/** Whether a text ends with a call of an offered tool in a shape that is not read. */
export function endsWithUnsupportedCall(text: string, offer: ToolOffer): boolean {
  return OTHER_SHAPES.some(([head, end]) => {
    if (!end.test(text.slice(-CALL_LOOKAHEAD_CHARS))) return false;
    const quotes = new QuoteTracker(text);
    let heads = 0;
    for (const { 1: name = "", index } of text.matchAll(head)) {
      if (++heads > MAX_HEADS) break;
      const isOwn = !quotes.isQuoted(index) && !introducesQuotation(textBefore(text, index));
      if (isOwn && findTool({ name }, offer.tools)) return true;
    }
    return false;
  });
}

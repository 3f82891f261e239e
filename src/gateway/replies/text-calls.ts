// Decides whether a text ends with tool calls, tries to make one and fails, or only quotes one.
import { objectOrEmpty, parseJson } from "../../util/json.js";
import type { ToolCall, ToolOffer } from "../protocols/neutral-form.js";
import {
  callsAnyOfferedTool,
  endsWithUnsupportedCall,
  hasCallInCodeFence,
  introducesQuotation,
  isOnlyCallInCodeMarkup,
  looksLikeAttemptedCall,
  textBefore,
} from "./detect-attempted-calls.js";
import { endsWithIntent } from "./early-stop.js";
import { toToolCall } from "./mend-call.js";
import { QuoteTracker } from "./quote-tracker.js";
import {
  beginsLikeCall,
  CALL_LOOKAHEAD_CHARS,
  CALL_OPENERS,
  parseTextToolCalls,
  type TextToolCall,
} from "./text-call-formats.js";

/** `start` is where the calls begin in the text. A `problem` is in words for the model. */
export type TextCallsOrProblem = { start: number; calls: ToolCall[] } | { problem: string };

/** Each may be read to the text's end, so their number is bounded. */
const MAX_CANDIDATES = 16;
const OPENERS = CALL_OPENERS.map((opener) => opener.replace(/[|[\]]/g, "\\$&")).join("|");
const BARE_JSON = String.raw`(?:\[\s{0,16})?\{\s{0,16}["'](?:name|type|id|arguments|parameters)["']`;
const OPENER = new RegExp(OPENERS, "g");
const CANDIDATE = new RegExp(`${OPENERS}|(${BARE_JSON})`, "g");
const BEGINS_AS_BARE_JSON = new RegExp(`^${BARE_JSON}`);
/** JSON that has none of these at its top is an answer. */
const CALL_FIELDS = ["name", "tool", "tool_name", "action", "function", "function_call", "tool_call", "tool_calls"];

const NOT_WHOLE = "it is not closed, or its arguments cannot be read";
const IN_CODE = "it is in a code block";
const NOT_LAST = "other text follows it";

/** For a text that is still coming: the place from which it may be a call, and whether more text can change that. */
export function possibleCallStart(text: string): { at: number; isSettled: boolean } {
  if (!text.includes("<") && !text.includes("[")) return { at: text.length, isSettled: false };
  for (const { index } of text.matchAll(OPENER)) {
    const isSettled = beginsLikeCall(text, index);
    if (isSettled || text.length - index < CALL_LOOKAHEAD_CHARS) return { at: index, isSettled };
  }
  // An opener has a bracket only at its start.
  const at = Math.max(text.lastIndexOf("<"), text.lastIndexOf("["));
  const end = text.slice(at);
  return { at: CALL_OPENERS.some((opener) => opener.startsWith(end)) ? at : text.length, isSettled: false };
}

/** Whether a reply that begins so is a call in bare JSON. Undefined while it is too short to tell. */
export function beginsAsBareJsonCall(start: string): boolean | undefined {
  if (BEGINS_AS_BARE_JSON.test(start)) return true;
  return /^[[{][\s{]{0,33}(?:["'][a-z]{0,10})?$/.test(start) ? undefined : false;
}

/** Whether a place lies inside a written call, as the text of a file that the call writes does. */
export function isInsideCall(text: string, at: number): boolean {
  let from = 0;
  let candidates = 0;
  for (const { index } of text.slice(0, at).matchAll(OPENER)) {
    if (index < from || !beginsLikeCall(text, index)) continue;
    from = parseTextToolCalls(text, index).end;
    if (from > at || ++candidates === MAX_CANDIDATES) return true;
  }
  return false;
}

function toToolCalls(start: number, written: TextToolCall[], { tools }: ToolOffer): TextCallsOrProblem {
  const calls: ToolCall[] = [];
  for (const each of written) {
    const call = toToolCall(each, tools);
    if ("problem" in call) return call;
    calls.push(call);
  }
  return { start, calls };
}

/** Looks at each place outside code and block quotes where a known shape begins. */
function readKnownShapes(text: string, offer: ToolOffer, isJson: boolean): TextCallsOrProblem | undefined {
  const firstAt = text.length - text.trimStart().length;
  // An answer that is asked for as JSON may have a name and parameters of its own.
  const readsBareJson = !("name" in objectOrEmpty(offer.answerSchema?.properties));
  const quotes = new QuoteTracker(text);
  let [from, candidates] = [0, 0];
  let hasEarlierCall = false;
  for (const { index: at, 0: opener, 1: bare } of text.matchAll(CANDIDATE)) {
    if (isJson && at > firstAt) break;
    if (at < from || quotes.isQuoted(at)) continue;
    const startsLine = quotes.isAtLineStart;
    if (startsLine && !bare && at + opener.length === text.length) return { problem: NOT_WHOLE };
    if (bare ? !startsLine || !readsBareJson : !beginsLikeCall(text, at)) continue;
    if (++candidates > MAX_CANDIDATES) return undefined;
    const { calls, end } = parseTextToolCalls(text, at);
    const before = textBefore(text, at);
    if (calls.length === 0) {
      if (looksLikeAttemptedCall(text, at, Boolean(bare), startsLine, offer)) return { problem: NOT_WHOLE };
      hasEarlierCall ||= !bare;
    } else if (end < text.length) {
      const isInSentence = /^(?: [a-z]|[,;)"”'])/.test(text.slice(end, end + 2));
      const standsAlone = (startsLine || /[.!]$/.test(before) || endsWithIntent(before)) && !isInSentence;
      if (standsAlone && callsAnyOfferedTool(calls, offer)) return { problem: NOT_LAST };
      hasEarlierCall = true;
      from = end;
      quotes.skipTo(end);
    } else if (hasEarlierCall || (bare && at > firstAt)) {
      return callsAnyOfferedTool(calls, offer) ? { problem: "it is mixed with other text" } : undefined;
    } else if (/["“']/.test(text.charAt(at - 1)) || (!/[.!?]$/.test(before) && introducesQuotation(before))) {
      // Only the words show that it is quoted, so the model is asked which it meant.
      return callsAnyOfferedTool(calls, offer)
        ? { problem: "the words before it present it as a quotation" }
        : undefined;
    } else return startsLine || callsAnyOfferedTool(calls, offer) ? toToolCalls(at, calls, offer) : undefined;
  }
  return undefined;
}

/** The calls that a text ends with, or why those that it plainly attempts cannot be run. */
export function findTextCalls(given: string, offer: ToolOffer): TextCallsOrProblem | undefined {
  if (offer.tools.length === 0) return undefined;
  const text = given.trimEnd();
  if (isOnlyCallInCodeMarkup(text, offer)) return { problem: IN_CODE };
  // A call in a string or a field of a JSON answer is quoted.
  const json = /^\s*[[{]/.test(text) ? parseJson(text) : undefined;
  const found = readKnownShapes(text, offer, json !== undefined);
  if (found) return found;
  if (hasCallInCodeFence(text, offer)) return { problem: IN_CODE };
  if (offer.answerSchema) return undefined;
  const mayBeCall = json === undefined || CALL_FIELDS.some((field) => field in objectOrEmpty(json));
  return mayBeCall && endsWithUnsupportedCall(text, offer)
    ? { problem: "its form is not one that can be read" }
    : undefined;
}

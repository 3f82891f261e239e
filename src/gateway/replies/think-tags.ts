// Finds the reasoning that a server with no reasoning parser leaves in the text.
import { QuoteTracker } from "./quote-tracker.js";
import { isInsideCall } from "./text-calls.js";

/** What gpt-oss puts between its reasoning and its answer. */
const FINAL_CHANNEL = "<|start|>assistant<|channel|>final<|message|>";

const TAGS: [opener: string, closer: string][] = [
  ["<think>", "</think>"],
  ["<thinking>", "</thinking>"],
  ["<seed:think>", "</seed:think>"],
  ["[THINK]", "[/THINK]"],
  ["◁think▷", "◁/think▷"],
  ["<|START_THINKING|>", "<|END_THINKING|>"],
  ["<|channel>thought", "<channel|>"],
  ["<|channel|>analysis<|message|>", "<|end|>"],
];

/** Many chat templates put the opening tag in the prompt. */
const LONE_CLOSER = /<\/(?:seed:)?think>/g;
const MAX_MENTIONS = 64;
/** How a sentence goes on after a tag that it talks about. */
const SENTENCE_GOES_ON = /^(?: [a-z]|[.,;:)'"`])/;

export interface ReasoningSplit {
  reasoning: string;
  answer: string;
}

/** The tag that ends the reasoning with which a text begins. Undefined while the text is too short to tell. */
export function expectedClosingTag(start: string): string | false | undefined {
  const tags = TAGS.find(([opener]) => start.startsWith(opener));
  if (tags) return tags[1];
  return TAGS.some(([opener]) => opener.startsWith(start)) ? undefined : false;
}

function isMention(text: string, at: number, closer: string): boolean {
  const after = text.slice(at + closer.length, at + closer.length + 2);
  return /(?:[`'"(…]|(?<![.!?]) |\.\.\. ?)$/.test(text.slice(Math.max(0, at - 4), at)) && SENTENCE_GOES_ON.test(after);
}

/** Splits a text that begins with an opening tag. Unless it `isWhole`, undefined may only mean that more is needed. */
export function splitTaggedReasoning(given: string, isWhole: boolean): ReasoningSplit | undefined {
  const text = given.trimStart();
  const [opener, closer] = TAGS.find(([each]) => text.startsWith(each)) ?? [];
  if (!opener || !closer) return undefined;
  let at = text.indexOf(closer, opener.length);
  let mentions = 0;
  for (; at >= 0 && isMention(text, at, closer); at = text.indexOf(closer, at + 1)) {
    if (++mentions > MAX_MENTIONS) return undefined;
  }
  if (at < 0) {
    const reasoning = text.slice(opener.length);
    const isTalk = mentions > 0 || SENTENCE_GOES_ON.test(reasoning);
    return isWhole && !isTalk ? { reasoning: reasoning.trim(), answer: "" } : undefined;
  }
  const rest = text.slice(at + closer.length).trimStart();
  const answer = rest.startsWith(FINAL_CHANNEL) ? rest.slice(FINAL_CHANNEL.length).trimStart() : rest;
  if (!isWhole && (answer === "" || FINAL_CHANNEL.startsWith(answer))) return undefined;
  return { reasoning: text.slice(opener.length, at).trim(), answer };
}

/** Takes the first reasoning that has lines of its own out of the middle of a whole text. */
export function splitMidTextReasoning(text: string): ReasoningSplit | undefined {
  const at = text.indexOf("\n<think>") + 1;
  const before = text.slice(0, at).trimEnd();
  if (at === 0 || before.endsWith(":") || !text.includes("</think>", at)) return undefined;
  if (new QuoteTracker(text).isQuoted(at) || isInsideCall(text, at) || /^\s*[[{]/.test(text)) return undefined;
  const split = splitTaggedReasoning(text.slice(at), true);
  return split && { ...split, answer: `${before}\n\n${split.answer}`.trim() };
}

/** Splits a whole text that has only the closing tag, where that stands after a finished sentence or line. */
export function splitAtLoneClosingTag(text: string): ReasoningSplit | undefined {
  if (!text.includes("think>") || /^\s*[[{]/.test(text)) return undefined;
  const quotes = new QuoteTracker(text);
  let mentions = 0;
  for (const { 0: closer, index: at } of text.matchAll(LONE_CLOSER)) {
    if (++mentions > MAX_MENTIONS) break;
    const [before, after] = [text.slice(0, at), text.slice(at + closer.length)];
    const endsThought = /(?:^|[\n.!?。] {0,3}|[^\s`'"(])$/.test(before.slice(-5)) && !SENTENCE_GOES_ON.test(after);
    const isShown = before.trimEnd().endsWith(":") && /^\s*(?:[a-z]+ |$)/.test(after);
    if (!endsThought || isShown || quotes.isQuoted(at)) continue;
    if (before.includes(closer.replace("/", "")) || isInsideCall(text, at)) return undefined;
    return { reasoning: before.trim(), answer: after.trimStart() };
  }
  return undefined;
}

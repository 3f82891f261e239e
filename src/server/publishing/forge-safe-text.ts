// Forges act on text: they notify whoever it mentions and close the issues that it names. A code fence is not enough to
// prevent that, since titles and commit messages have no fences, and a squash merge copies a body into a commit message.

import { escapeForgeTriggers } from "../escape-forge-triggers.js";

const ZERO_WIDTH_SPACE = "\u200b";
const FENCE = "````";
const WRAP_COLUMNS = 110;
const CUT_MARK = "…";

/** Outside a fence, the start of an image, a link, a tag or an entity. */
const MARKUP = /!(?=\[)|\](?=[([:])|[<&](?=[^\s\u200b])/g;

/** Controls and direction marks, which could hide text or reorder it. */
const UNPRINTABLE = /(?![\t\n])[\p{Cc}\p{Cs}\p{Bidi_Control}]/gu;

const breakAfter = (text: string, pattern: RegExp): string => text.replace(pattern, `$&${ZERO_WIDTH_SPACE}`);

function clean(text: string): string {
  return text.replace(/\r\n?|[\p{Zl}\p{Zp}]/gu, "\n").replace(UNPRINTABLE, "\ufffd");
}

function cut(text: string, maxChars: number, keep: "head" | "tail"): string {
  if (text.length <= maxChars) return text;
  return keep === "head" ? `${text.slice(0, maxChars - 1)}${CUT_MARK}` : `${CUT_MARK}${text.slice(1 - maxChars)}`;
}

/** Forges do not wrap the lines of a code block. */
function wrap(text: string): string {
  return text.replace(new RegExp(`(?=.{${WRAP_COLUMNS + 1}})(.{1,${WRAP_COLUMNS}}) `, "g"), "$1\n");
}

/** A title or a commit's subject that no forge acts on. It is at most twice as long as `maxChars`. */
export function toForgeSafeLine(text: string, maxChars: number): string {
  const line = clean(cut(text, maxChars, "head"))
    .replace(/\s+/g, " ")
    .trim();
  return breakAfter(escapeForgeTriggers(line), MARKUP);
}

/** A Markdown code block that no forge acts on, of at most twice `maxChars` and the fences. */
export function toForgeSafeCodeBlock(text: string, maxChars: number, keep: "head" | "tail" = "head"): string {
  const lines = wrap(clean(cut(text.trimEnd(), maxChars, keep)));
  // A fence that outgrows the text's own would not do: cmark, which GitHub uses, counts no further than 255.
  return `${FENCE}text\n${breakAfter(escapeForgeTriggers(lines), /```(?=`)/g)}\n${FENCE}`;
}

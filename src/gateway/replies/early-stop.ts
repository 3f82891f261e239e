/** What a model does with its tools. An answer may well end with what it will leave, keep in mind or wait for. */
const ACTIONS = `add address adjust analy[sz]e apply begin build call change check commit compile confirm continue
  correct create debug delete do double-check edit examine execute explore find fix generate go grep implement insert
  inspect install investigate list locate look make modify move open patch proceed re-?read re-?run read refactor remove
  rename replace retry review rewrite run save search see start take test try update use verify view write`;

const OPENER = "(?:now|next|first|then|finally|so|but|ok|okay|alright|great|good|perfect|wait|actually)[,!]? ";
const INTENT = "let me|let's|let us|i'll|i will|(?:i'm|i am) (?:now )?going to|i (?:now )?need to|now i should";
const ADVERB = "(?:now|first|next|then|also|just|quickly|carefully) ";
const ANNOUNCEMENT = new RegExp(
  `(?:^(?:${OPENER}){0,2}|, (?:so )?)(?:${INTENT}) (?:${ADVERB}){0,2}(?:${ACTIONS.split(/\s+/).join("|")})\\b`,
);
const NOT_NOW = new RegExp(
  [
    // An offer, which waits for the reader.
    /\b(?:if|once|when|after|unless|should|whenever) you|\bif (?:needed|necessary|asked|requested|wanted|that)\b/,
    /^(?:if|once|when|unless|as soon as|with your|please)\b|\b(?:on request|let me know)\b/,
    // A plan for another time.
    /\b(?:later|separately|tomorrow|next time|follow-up|future|from now on|going forward|my best)\b/,
    // The start of an answer.
    /\b(?:start|begin) with the (?:result|answer|summary|conclusion)/,
    // What blocks the model.
    /\bneed to .{1,200}\b(?:but|can't|cannot)\b/,
  ]
    .map(({ source }) => source)
    .join("|"),
);
/** A list's item, a quotation, a heading, a table's row or a comment, none of which the model says for itself. */
const NOT_PROSE = /^(?:[-*+] |\d+[.)] |[>#|]|\/\/)/;
const QUOTATION = /"[^"]*"|“[^“”]*”/g;
/** It only explains the sentence before it. */
const EXPLANATION = /^(?:this|that) (?:will|should) /;

/** The last sentence that the model says for itself, in lower case. */
function lastSentence(line: string): string {
  if (NOT_PROSE.test(line)) return "";
  const plain = line.replace(QUOTATION, "…").replaceAll("**", "").replaceAll("’", "'").toLowerCase();
  return plain.split(/(?<=[.!?]) +/).findLast((sentence) => !EXPLANATION.test(sentence)) ?? "";
}

function lastLine(text: string): string {
  const trimmed = text.trimEnd();
  return trimmed.slice(trimmed.lastIndexOf("\n") + 1);
}

/** Whether a text's last sentence says, in English, what the model will do now. */
export function endsWithIntent(text: string): boolean {
  const sentence = lastSentence(lastLine(text).trim());
  return ANNOUNCEMENT.test(sentence) && !NOT_NOW.test(sentence) && !sentence.endsWith("?");
}

/**
 * Whether a reply with no call ends by announcing the model's next step, such as "Now let me edit the file:". It needs
 * only the end of the text. Apart from the colon, it knows only English.
 */
export function announcesNextStep(text: string): boolean {
  const indented = lastLine(text);
  const line = indented.trim();
  // The command or the file is shown in place of the call that would run or write it.
  if (line === "```")
    return endsWithIntent(text.slice(0, Math.max(0, text.lastIndexOf("```", text.lastIndexOf("```") - 3))));
  if (/^(?: {4}|\t|>)/.test(indented)) return false;
  // Whatever stands before a last colon, what it introduces is missing. A word or two may be an answer that was asked
  // for, and so may a line of Python.
  if (/：\**$/.test(line) || (/(?<!\)):\**$/.test(line) && line.split(" ").length > 2)) return true;
  return endsWithIntent(line);
}

const APOLOGY =
  /^(?:i'm sorry|i am sorry|i apologi[sz]e|sorry),? (?:but|i (?:can't|cannot|couldn't|could not|don't))\b/;
const REQUEST =
  /\b(?:(?:could|can|would) you(?: please)?|please) (?:provide|share|paste|specify|check|verify|confirm|ensure|make sure|clarify|tell me|let me know (?:what|where|which))\b/;
/** "I couldn't find a bug" may be the answer to a question, but none of these is. */
const CANNOT_EDIT =
  /^[^.]{0,30}\bi (?:can't|cannot|couldn't|could not|don't have the ability to) (?:edit|modify|change|find the exact text)\b/;

/**
 * Whether a reply gives up on an edit or asks the user for help, such as "I'm sorry, but I couldn't find the text. Could you
 * please provide the file?". Small models answer a tool's first error so, when the next call would get them the rest.
 */
export function givesUpOrAsksForHelp(text: string): boolean {
  const plain = text.trim().toLowerCase().replaceAll("’", "'");
  return APOLOGY.test(plain) && (REQUEST.test(plain) || CANNOT_EDIT.test(plain));
}

/** Whether a reply with no call is no answer. */
export function stopsEarly(text: string): boolean {
  return announcesNextStep(text) || givesUpOrAsksForHelp(text);
}

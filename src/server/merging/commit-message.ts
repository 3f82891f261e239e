import { escapeForgeTriggers } from "../escape-forge-triggers.js";
import type { AgentAndModel, Invocation } from "../store/records.js";

const MAX_SUBJECT_CHARS = 72;
/** A clause that is shorter says too little to be a subject. */
const MIN_CLAUSE_CHARS = 24;
const BODY_COLUMNS = 72;
const MAX_BODY_CHARS = 600;
/** No more of a task is read. */
const MAX_TASK_CHARS = 8000;
const CUT_MARK = "…";

const NOT_PROSE = [
  /^\s*---\n(?:[\w-]+:.*\n)+---$/m,
  /^ *(```+|~~~+)[\s\S]*?(?:^ *\1.*|(?![\s\S]))/gm,
  /<!--[\s\S]*?-->/g,
];
const HEADING = /^#{1,6}(?:\s+|$)/;
const LIST_ITEM = /^(?:[-*+]|\d{1,2}[.)])\s+/;
/** Says only that a task follows. */
const PREAMBLE = /^(?:(?:your )?(?:task|goal|todo|instructions?)(?: is to\b|:|$)|please\b,?|(?:can|could) you\b)\s*/i;
const SENTENCE_END = /(?<!\b(?:e\.g|i\.e|etc|vs))[.!?](?= |$)/;
const CLAUSE_START = /[,;:] | [—–(-] ?| (?:so that|because|and|which|while|without) /g;
/** Such a line would credit or sign for somebody. */
const TRAILER_KEY = /\b[\w-]{1,30}-by(?=:)/gi;

const length = (text: string): number => [...text].length;

/** The task's headings, paragraphs and list items, each as one line. Code blocks and rules are left out. */
function readBlocks(task: string): string[] {
  const text = task.slice(0, MAX_TASK_CHARS).replace(/\r\n?|[\p{Zl}\p{Zp}]/gu, "\n");
  const lines = NOT_PROSE.reduce((rest, pattern) => rest.replace(pattern, "\n"), text.replace(/^\ufeff/, "")).split(
    "\n",
  );
  const blocks: string[] = [];
  let isOpen = false;
  for (const raw of lines) {
    const line = raw.replace(/[\p{C}\s]+/gu, " ").trim();
    const words = line.replace(HEADING, "");
    if (!/[\p{L}\p{N}\p{So}]/u.test(words)) {
      isOpen = false;
      continue;
    }
    // A first line that stands alone is a title, unless the next one goes on with its sentence.
    const continues =
      isOpen && words === line && !LIST_ITEM.test(line) && (blocks.length > 1 || !/^\p{Lu}/u.test(line));
    blocks.push(continues ? `${blocks.pop()} ${line}` : words);
    isOpen = words === line;
  }
  return blocks;
}

function cutAtWord(text: string, maxChars: number): string {
  if (length(text) <= maxChars) return text;
  const head = [...text].slice(0, maxChars - 1).join("");
  const space = head.lastIndexOf(" ");
  return `${(space > head.length / 2 ? head.slice(0, space) : head).replace(/[ ,;:]+$/, "")}${CUT_MARK}`;
}

function shortenSubject(sentence: string): string {
  if (length(sentence) <= MAX_SUBJECT_CHARS) return sentence;
  const clauses = [...sentence.matchAll(CLAUSE_START)].map(({ index }) => sentence.slice(0, index));
  const isWhole = (clause: string): boolean => !/\([^)]*$/.test(clause) && clause.split("`").length % 2 === 1;
  const fits = (clause: string): boolean => length(clause) >= MIN_CLAUSE_CHARS && length(clause) <= MAX_SUBJECT_CHARS;
  return clauses.findLast((clause) => fits(clause) && isWhole(clause)) ?? cutAtWord(sentence, MAX_SUBJECT_CHARS);
}

function wrap(block: string): string {
  const indent = " ".repeat(LIST_ITEM.exec(block)?.[0].length ?? 0);
  const lines: string[] = [];
  for (const word of block.split(" ")) {
    const last = lines.at(-1);
    if (last === undefined) lines.push(word);
    // Git takes a line that begins with # for a comment when the message is edited.
    else if (length(last) + 1 + length(word) <= BODY_COLUMNS || word.startsWith("#"))
      lines[lines.length - 1] = `${last} ${word}`;
    else lines.push(indent + word);
  }
  return lines.join("\n");
}

/** Whole blocks while they fit. Only a first block is cut. */
function writeBody(blocks: string[]): string {
  let [body, room, wasItem] = ["", MAX_BODY_CHARS, false];
  for (const block of blocks) {
    if (body && length(block) > room) break;
    const isItem = LIST_ITEM.test(block);
    body += `${isItem && wasItem ? "\n" : "\n\n"}${wrap(cutAtWord(block, room))}`;
    [room, wasItem] = [room - length(block), isItem];
  }
  return body;
}

/**
 * A commit's subject and body, from the text of a task. `url` is the remote that agentbox may push the commit to, whose
 * forge must not act on the text. In the user's own repository, their words stay as they are.
 */
export function commitDescription(task: string, url: string | undefined): string {
  const inert = (text: string): string =>
    url === undefined ? text : escapeForgeTriggers(text).replace(TRAILER_KEY, "$&\u200b");
  const blocks = readBlocks(task);
  const withoutPreamble = (block: string): string =>
    block.replace(LIST_ITEM, "").replace(PREAMBLE, "").replace(PREAMBLE, "");
  const start = blocks.findIndex((block) => withoutPreamble(block) !== "");
  if (start < 0) return "Delegated task";
  // A word with a capital, a dot or an underscore in it is probably a name.
  const opening = withoutPreamble(blocks[start] as string).replace(/^[a-z](?=[a-z]*( |$))/, (first) =>
    first.toUpperCase(),
  );
  const end = SENTENCE_END.exec(opening)?.index || opening.length;
  const sentence = inert(opening.slice(0, end).replace(/(?<=.):$/, ""));
  const subject = shortenSubject(sentence);
  const rest = [subject === sentence ? opening.slice(end + 1).trim() : opening, ...blocks.slice(start + 1)];
  // The body's lines begin in other places than the task's did.
  return subject + inert(writeBody(rest.filter(Boolean)));
}

export function taskCommitMessage(description: string, handle: string): string {
  return `${description}\n\nTask: ${handle}\n`;
}

/** The message of one round's commit. A later round's has no body, unless it takes the place of the round before. */
export function roundCommitMessage(
  { id, handle, subject, description = subject, newBase }: Invocation,
  { agent, model }: AgentAndModel,
  isLaterRound: boolean,
): string {
  const isRework = isLaterRound && !newBase?.conflicts;
  const text = isRework ? cutAtWord(`Rework: ${description.split("\n")[0]}`, MAX_SUBJECT_CHARS) : description;
  return `${taskCommitMessage(text, handle)}Agent: ${agent}\nModel: ${model}\nInvocation: ${id}\n`;
}

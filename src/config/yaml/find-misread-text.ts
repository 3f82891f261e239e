// Finds text that is valid YAML, but that YAML would cut or change. Each problem is the rest of a sentence.
import { isScalar, type Scalar, type YAMLSeq } from "yaml";
import type { ExpectedValue } from "./expected-value.js";
import { QUOTING_ADVICE } from "./mistake.js";

/** A scalar in a place that takes text. */
export interface TextScalarInFile {
  node: Scalar.Parsed;
  /** The whole file. */
  file: string;
  path: PropertyKey[];
  expected: ExpectedValue;
  /** Whether its key is one that the schema names, and not a variable's name or a place in a list. */
  isField: boolean;
  /** The column of its key or its dash. */
  indent: number;
  hasUnusedAnchor: boolean;
}

export interface TextProblem {
  offset: number;
  problem: string;
}

function matchAt(pattern: RegExp, text: string, offset: number): RegExpExecArray | null {
  pattern.lastIndex = offset;
  return pattern.exec(text);
}

function outsideShellQuotes(command: string): string {
  return command.replace(/\\./gs, "").replace(/'[^']*'|"[^"]*"|`[^`]*`/g, "");
}

/** Whether text ends inside quotes, so that a `#` after it is quoted too. */
function hasOpenQuote(text: string, isCommand: boolean): boolean {
  if (!isCommand) return /(^|[\s=(])["'`][^"'`]*$/.test(text.slice(-1000));
  return /["'`\\]/.test(outsideShellQuotes(text));
}

/** Whether a lone `#` stands for the word "number", as in `issue # 12`, `the # signs` or `Total # of rows`. */
function isNumberSign(source: string, rest: string): boolean {
  const end = source.slice(-40);
  return /(^|\s)\p{L}+$/u.test(end) && (/^# (\d+|of)(\s|$)/.test(rest) || /(^|\s)[Tt]he$|\sa$/.test(end));
}

/** Whether the `#` after unquoted text plainly begins a comment. `gap` is the space before it. */
function isComment(written: TextScalarInFile, gap: string, rest: string): boolean {
  const { node, expected, isField, path } = written;
  const { source, value } = node;
  const kind = expected.textKind;
  const hasSpaceAfter = /^#(\s|$)/.test(rest);
  const isSetApart = gap !== " " && source !== "";
  const isQuoted = hasOpenQuote(source, kind === "command");
  if (kind === "prose") return hasSpaceAfter && isSetApart && !isQuoted;
  const isInList = typeof path.at(-1) === "number";
  const isFreeText = kind === "note" || kind === "name" || (!kind && !isField && !isInList);
  if (hasSpaceAfter && !isQuoted) return isSetApart || !isFreeText || !isNumberSign(source, rest);
  if (source === "") return false;
  if (isSetApart && !isQuoted && !/^#\d/.test(rest)) return true;
  const isSwitchOrNumber = typeof value !== "string" && typeof (expected.parse(value)?.data ?? "") !== "string";
  // A duration, a URL or a choice cannot hold a "#".
  if (isSwitchOrNumber || !expected.parse(`${source.slice(0, 40)} #x`)) return true;
  // A name, a path or a pattern, as in `model: sonnet #cheap`.
  const isOneWord = !kind && /^[\w~.:/@+*=-]+$/.test(source) && (!isFreeText || typeof value !== "string");
  return isOneWord && /^#(\p{L}|#+ )/u.test(rest);
}

function cutAtHash(written: TextScalarInFile): TextProblem | undefined {
  const { node, file, expected, indent } = written;
  const [start, end] = node.range;
  const isProse = expected.textKind === "prose";
  const problem = `is cut off at its "#"; ${QUOTING_ADVICE}`;
  const [, gap = "", rest] = matchAt(/([ \t]*)(#.*)/y, file, end) ?? [];
  if (node.type !== "PLAIN") {
    const isPartlyQuoted = isProse && node.type?.startsWith("QUOTE") && /^#\d/.test(rest ?? "");
    return isPartlyQuoted ? { offset: end, problem } : undefined;
  }
  if (rest !== undefined) {
    if (isComment(written, gap, rest)) return undefined;
    if (node.source === "")
      return { offset: end, problem: `starts with "#", so YAML reads a comment; ${QUOTING_ADVICE}` };
    return { offset: end, problem: `${problem}. For a comment, put two spaces before the "#" and one after it` };
  }
  if (!isProse) return undefined;
  // A line that starts with "#" just below or above the text, and is indented as a part of it.
  const [blank = "", spaces = ""] = matchAt(/\s*\n( *)(?=#)/y, file, end) ?? [];
  if (spaces.length > indent) return { offset: end + blank.length, problem };
  const lineStart = file.lastIndexOf("\n", start) + 1;
  const startsItsLine = node.commentBefore !== undefined && file.slice(lineStart, start).trim() === "";
  return startsItsLine ? { offset: file.lastIndexOf("#", start), problem } : undefined;
}

/** Programs that write YAML wrap a value before it passes 80 columns, or just after. */
const WRAP_COLUMN = 78;

const firstWord = (line: string): string => line.split(" ", 1)[0] as string;

/** Whether a shell command plainly goes on from one line to the next. */
function continuesCommand(line: string, next: string, layout: { isFolded: boolean; isWrapped: boolean }): boolean {
  if (line.endsWith("\\") || (!layout.isWrapped && /(^|\s)#/.test(line))) return false;
  if (/(&&|[|;]|\b(then|do|else))$/.test(line) || /^(--?\w|&&|[|>])/.test(next)) return true;
  return (layout.isFolded || layout.isWrapped) && firstWord(line) !== firstWord(next);
}

function joinedLines({ node, file, expected }: TextScalarInFile): TextProblem | undefined {
  const isCommand = expected.textKind === "command";
  if (node.type === "BLOCK_LITERAL" || (!isCommand && node.type !== "PLAIN")) return undefined;
  const [start, end] = node.range;
  const lines = file.slice(start, end).split("\n");
  if (lines.length === 1) return undefined;
  const isFolded = node.type === "BLOCK_FOLDED";
  const before = file
    .slice(Math.max(0, start - WRAP_COLUMN), start)
    .split("\n")
    .at(-1) as string;
  let offset = start;
  for (let n = 1; n < lines.length; n++) {
    const [above = "", below = ""] = [lines[n - 1], lines[n]];
    const [line, next] = [above.trim(), below.trim()];
    offset += above.length + 1;
    if (!line || !next || (isFolded && n === 1) || /^["']$/.test(n === 1 ? line : next)) continue;
    // YAML keeps the break next to a line that is indented further under ">", and drops an escaped one on purpose.
    if (isFolded && above.search(/\S/) !== below.search(/\S/)) continue;
    if (node.type === "QUOTE_DOUBLE" && /\\n?$/.test(line)) continue;
    const width = (n === 1 ? before.length : 0) + above.length + 1 + firstWord(next).length;
    const isWrapped = before.trim() !== "" && width > WRAP_COLUMN;
    if (isCommand ? continuesCommand(line, next, { isFolded, isWrapped }) : isWrapped || !next.startsWith("- "))
      continue;
    const fix = isCommand
      ? 'write them under a "|", or write one line'
      : 'check the indentation, or write them under a "|"';
    return { offset, problem: `has lines that YAML would join into one; ${fix}` };
  }
  return undefined;
}

function lostStart({ node, expected, hasUnusedAnchor }: TextScalarInFile): TextProblem | undefined {
  const [offset] = node.range;
  if (node.type?.startsWith("BLOCK") && node.source === "" && expected.textKind !== "note") {
    return { offset, problem: `has no lines under its "|" or ">"; if that is its text, put it in single quotes` };
  }
  if (!hasUnusedAnchor || node.type !== "PLAIN") return undefined;
  if (!expected.textKind && !expected.parse(`&x ${node.source.slice(0, 40)}`)) return undefined;
  return { offset, problem: `starts with "&", so YAML drops its first word as an anchor; ${QUOTING_ADVICE}` };
}

/** What word processors and web pages put in place of a quote or a space. Text that has one is safe only in quotes. */
export const CURLY_QUOTE_OR_NBSP = /[“”„‘’\u00a0]/;

/** Neither YAML nor a shell takes these for quotes or spaces. In text that is only read, they do no harm. */
function typographicSign({ node, expected: { textKind } }: TextScalarInFile): TextProblem | undefined {
  if (node.type !== "PLAIN" || textKind === "prose" || textKind === "note") return undefined;
  const [sign] =
    (textKind === "command"
      ? /(?<=^|[ =])[“”„‘’](?=\S)|\u00a0/.exec(outsideShellQuotes(node.source))
      : /^[“”„‘’\u00a0]|\u00a0$/.exec(node.source)) ?? [];
  if (!sign) return undefined;
  const cause = sign === "\u00a0" ? "a no-break space; type a plain one" : "curly quotes; type straight ones";
  return { offset: node.range[0], problem: `has ${cause}. To keep it as it is, ${QUOTING_ADVICE}` };
}

export function findTextProblem(written: TextScalarInFile): TextProblem | undefined {
  return lostStart(written) ?? typographicSign(written) ?? joinedLines(written) ?? cutAtHash(written);
}

/** Such as `[ -f /tmp/ready ]` or `[ $A = b ]`. */
const SHELL_TEST = /^\[ (-[a-zA-Z]|\S+ (!?=|-(eq|ne|[lg][te]))) [^,\n]* \]$/;

const isUnquoted = (node: unknown): node is Scalar.Parsed => isScalar(node) && node.type === "PLAIN";

/** Finds one text that the brackets or commas of a `[a, b]` list would take apart. */
export function findListProblem(list: YAMLSeq.Parsed, file: string, expected: ExpectedValue): TextProblem | undefined {
  const { items } = list;
  const item = expected.item();
  if (!list.flow || !item.takes("string") || item.takes("null")) return undefined;
  if (expected.textKind === "command" && SHELL_TEST.test(file.slice(list.range[0], list.range[1]))) {
    return { offset: list.range[0], problem: `starts with "[", so YAML reads a list; ${QUOTING_ADVICE}` };
  }
  const commas = items.slice(1).map((right, n) => {
    const left = items[n] as typeof right;
    return { left, right, written: file.slice(left.range[1], right.range[0]) };
  });
  const hasSpacedComma = commas.some(({ written }) => written !== ",");
  const split = commas.find(({ left, right, written }) => {
    if (!isUnquoted(left) || !isUnquoted(right) || written.includes("\n")) return false;
    // As in `[--devices, 0,1]`.
    if (written === "," && hasSpacedComma) return item.parse(`${left.source},${right.source}`);
    const startsSentence = /^\p{Lu}/u.test(left.source) && /^[\p{Ll}\d]/u.test(right.source);
    return item.textKind === "prose" && (startsSentence || /^(and|or|but|then|so) /.test(right.source));
  });
  return (
    split && { offset: split.left.range[1], problem: "has text that YAML splits at a comma; put each entry in quotes" }
  );
}

import { Composer, CST, type Document, type ErrorCode, Lexer, Parser, type YAMLError } from "yaml";
import { parseJson } from "../../util/json.js";
import { QUOTING_ADVICE, YamlMistake } from "./mistake.js";

export const MAX_DEPTH = 200;
export const TOO_DEEP_MESSAGE = `The file is nested more than ${MAX_DEPTH} levels deep.`;

/** The parser's time also grows with lines and punctuation, so their limits follow from that on values. */
const LINES_PER_VALUE = 6;
const MARKS_PER_VALUE = 2;

const VALUE_TOKENS = ["scalar", "single-quoted-scalar", "double-quoted-scalar", "alias"];
const BLANK_TOKENS = ["space", "newline", "doc-mode"];

const notYaml = (offset: number, problem: string): YamlMistake =>
  new YamlMistake(offset, `This is not valid YAML: ${problem}.`);

const tooMany = (offset: number, limit: number, things: string): YamlMistake =>
  new YamlMistake(offset, `The file has more than ${limit.toLocaleString("en-US")} ${things}, which is the limit.`);

function requireFewLines(text: string, maxLines: number): void {
  let offset = -1;
  for (let lines = 0; lines <= maxLines; lines++) {
    offset = text.indexOf("\n", offset + 1);
    if (offset < 0) return;
  }
  throw tooMany(offset, maxLines, "lines");
}

/** The escapes that people and YAML writers mean. Any other, such as `\b` or `\d`, belongs to a pattern or a path. */
const INTENDED_ESCAPE =
  /["\\\n_]|(?<!\b[C-Z]:\\)[nrt]|[nrt](?![a-z])|[fLNP](?![a-z{])|e(\[|\\\n)|(?<=\n *\\) | (?=\\|\n)|x\p{AHex}{2}|u\p{AHex}{4}|U000\p{AHex}{5}/uy;

function requireIntendedEscapes(token: string, offset: number): void {
  for (let at = token.indexOf("\\"); at >= 0; at = token.indexOf("\\", at + 2)) {
    INTENDED_ESCAPE.lastIndex = at + 1;
    if (INTENDED_ESCAPE.test(token)) continue;
    const sentence = `In double quotes, YAML reads a backslash as an escape; write it twice, or ${QUOTING_ADVICE}.`;
    throw new YamlMistake(offset + at, sentence);
  }
}

function endsItsLine(text: string, headerOffset: number): boolean {
  const header = /[|>][-+\d]{0,2}([ \t]+#|[ \t]*(\n|$))/y;
  header.lastIndex = headerOffset;
  return header.test(text);
}

/**
 * Splits a text into tokens, which is cheap, and refuses what would make parsing slow. It also reports a quote or a
 * bracket that is never closed, which the parser would blame on a later line.
 */
function readTokens(text: string, maxValues: number): string[] {
  const tokens: string[] = [];
  const openBrackets: number[] = [];
  const unclosedBracket = (): YamlMistake =>
    notYaml(openBrackets[0] ?? 0, `a bracket is not closed; if it is part of a text, ${QUOTING_ADVICE}`);
  let [offset, values, marks] = [0, 0, 0];
  let isJson: boolean | undefined;
  for (const token of new Lexer().lex(text)) {
    // The lexer announces unquoted text with a token that is not in the source.
    const type = tokens.at(-1) === CST.SCALAR ? "text" : (CST.tokenType(token) ?? "");
    tokens.push(token);
    if (VALUE_TOKENS.includes(type)) values++;
    else if (type !== "text" && !BLANK_TOKENS.includes(type)) marks++;
    if (values > maxValues) throw tooMany(offset, maxValues, "keys and values");
    if (marks > maxValues * MARKS_PER_VALUE) throw tooMany(offset, marks - 1, "comments and punctuation marks");

    if (type === "flow-seq-start" || type === "flow-map-start") openBrackets.push(offset);
    else if (type === "flow-seq-end" || type === "flow-map-end") openBrackets.pop();
    else if (type === "flow-error-end") throw unclosedBracket();
    if (openBrackets.length > MAX_DEPTH) throw new YamlMistake(offset, TOO_DEEP_MESSAGE);
    if (type.endsWith("quoted-scalar") && (token.length === 1 || token.at(-1) !== token[0])) {
      throw notYaml(offset, `a quote is not closed; close it and indent the lines within it, or ${QUOTING_ADVICE}`);
    }
    if (type === "block-scalar-header" && !endsItsLine(text, offset)) {
      throw notYaml(offset, `text cannot start with "${token[0]}" unless it is on the next line; ${QUOTING_ADVICE}`);
    }
    if (type === "double-quoted-scalar" && token.includes("\\")) {
      isJson ??= parseJson(text) !== undefined;
      if (!isJson) requireIntendedEscapes(token, offset);
    }
    if (type !== "scalar" && type !== "doc-mode") offset += token.length;
  }
  if (openBrackets.length > 0) throw unclosedBracket();
  return tokens;
}

function* parseTokens(tokens: string[]): Generator<CST.Token> {
  const parser = new Parser();
  for (const token of tokens) {
    yield* parser.next(token);
    // Besides the collections, the stack holds the document and one value.
    if (parser.stack.length > MAX_DEPTH + 2) throw new YamlMistake(parser.offset, TOO_DEEP_MESSAGE);
  }
  yield* parser.end();
}

/** Plainer wording for the parser's most cryptic errors. */
const PLAINER: Partial<Record<ErrorCode, string>> = {
  BLOCK_AS_IMPLICIT_KEY: 'a key is not allowed here; check the indentation, and put text that holds ": " in quotes',
  MULTILINE_IMPLICIT_KEY: `a key runs over several lines; check the indentation and the ": " after each key, or ${QUOTING_ADVICE}`,
  TAB_AS_INDENT: "a tab is used to indent; use spaces",
};

const NO_BREAK_SPACE = "it has a no-break space, as text from a web page may; type a plain one";

function explain(text: string, { code, message, pos: [offset] }: YAMLError): YamlMistake {
  const [line = ""] = text.slice(text.lastIndexOf("\n", offset - 1) + 1).split("\n", 1);
  if (/^ *\u00a0|:\u00a0/.test(line)) return notYaml(offset, NO_BREAK_SPACE);
  if (/^(```|~~~)/.test(line)) return notYaml(offset, "this line is a Markdown code fence; remove it and its partner");
  return notYaml(offset, PLAINER[code] ?? `${message.slice(0, 100)}; if this is text, ${QUOTING_ADVICE}`);
}

/** Parses one YAML document with LF line ends, in time that `maxValues` bounds. Throws a `YamlMistake`. */
export function parseSyntax(text: string, maxValues: number): Document.Parsed {
  requireFewLines(text, maxValues * LINES_PER_VALUE);
  // The parser's own search for duplicate keys takes quadratic time.
  const composer = new Composer({ schema: "core", uniqueKeys: false, keepSourceTokens: true });
  const [first, second] = composer.compose(parseTokens(readTokens(text, maxValues)), true, text.length);
  const document = first as Document.Parsed;
  const [error] = document.errors.sort((a, b) => a.pos[0] - b.pos[0]);
  if (error) throw explain(text, error);
  if (second) throw notYaml(second.range[0], 'a second document begins here; remove the "---"');
  return document;
}

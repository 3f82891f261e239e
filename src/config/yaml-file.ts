import {
  type Document,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  parseDocument,
  type ErrorCode as YamlErrorCode,
} from "yaml";
import type { z } from "zod";
import { AgentboxError, type ErrorCode } from "../contract/errors.js";
import { describeMistake, type ValidationMistake, validate } from "../contract/validate.js";
import { errorMessage } from "../util/errors.js";

/** A checked YAML file. `errorAt` reports a mistake found later with its file, line and key. */
export interface YamlFile<T> {
  value: T;
  document: Document;
  errorAt(mistake: ValidationMistake): AgentboxError;
}

/** Plainer wording for the parser's most cryptic errors. */
const PLAINER: Partial<Record<YamlErrorCode, string>> = {
  BLOCK_AS_IMPLICIT_KEY: 'a key is not allowed here; check the indentation, and put text that holds ": " in quotes',
  MULTIPLE_DOCS: 'a second document begins here; remove the "---"',
};

const NO_BREAK_SPACE = "it has a no-break space, as text from a web page may; type a plain one";
const BARE_TILDE = "is a bare ~, which YAML reads as no value; write ~/ for the home folder, or leave the key out";

/** Where the deepest existing key of `path` is written. */
function offsetOf(document: Document, path: PropertyKey[]): number {
  let node: unknown = document.contents;
  let offset = 0;
  for (const step of path) {
    const pair = isMap(node)
      ? node.items.find(({ key }) => isScalar(key) && String(key.value) === String(step))
      : undefined;
    const marker = isSeq(node) ? node.items[Number(step)] : pair?.key;
    if (!isNode(marker)) break;
    offset = marker.range?.[0] ?? offset;
    node = pair ? pair.value : marker;
  }
  return offset;
}

/** Parses YAML against a schema. An error names the file, line and key; its `cause` is the text after the line. */
export function parseYamlWithSchema<S extends z.ZodType>(
  text: string,
  schema: S,
  { name, code }: { name: string; code: ErrorCode },
): YamlFile<z.output<S>> {
  const lineCounter = new LineCounter();
  // A lone CR ends a line in YAML, but not for this parser.
  const document = parseDocument(text.replace(/\r(?!\n)/g, "\n"), { lineCounter, prettyErrors: false, merge: true });
  const errorOn = (offset: number, sentence: string): AgentboxError =>
    new AgentboxError(code, `${name}:${Math.max(1, lineCounter.linePos(offset).line)}: ${sentence}`, {
      cause: sentence,
    });
  const errorAt = (mistake: ValidationMistake): AgentboxError =>
    errorOn(offsetOf(document, mistake.path), describeMistake(mistake, "The file"));

  const [broken] = document.errors;
  if (broken) {
    const [start] = broken.pos;
    const line = text.split(/\r\n?|\n/)[lineCounter.linePos(start).line - 1] ?? "";
    const problem = /^ *\u00a0|:\u00a0/.test(line) ? NO_BREAK_SPACE : (PLAINER[broken.code] ?? broken.message);
    throw errorOn(start, `This is not valid YAML: ${problem}.`);
  }
  let data: unknown;
  try {
    data = document.toJS();
  } catch (error) {
    throw errorOn(0, `This is not valid YAML: ${errorMessage(error)}.`);
  }
  const checked = validate(schema, data ?? {});
  if (!checked.ok) {
    const { path } = checked.mistake;
    const node = document.getIn(path, true);
    const isBareTilde = isScalar(node) && node.value === null && node.source === "~";
    throw errorAt(isBareTilde ? { path, problem: BARE_TILDE } : checked.mistake);
  }
  return { value: checked.value, document, errorAt };
}

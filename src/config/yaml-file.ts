import { type Document, isCollection, isMap, isNode, isScalar, isSeq } from "yaml";
import type { z } from "zod";
import { AgentboxError, type ErrorCode } from "../contract/errors.js";
import { describeMistake, type ValidationMistake, validate } from "../contract/validate.js";
import { MIB } from "../util/units.js";
import { tooLargeError } from "./text-file.js";
import { ExpectedValue } from "./yaml/expected-value.js";
import { QUOTING_ADVICE, YamlMistake } from "./yaml/mistake.js";
import { parseSyntax } from "./yaml/parse-syntax.js";
import { ValueReader, type YamlLimits } from "./yaml/read-values.js";

/** For batch files and model scripts. It has room for a task of the default `limits.prompt`. */
export const LARGE_FILE_LIMITS: YamlLimits = { maxBytes: 16 * MIB, maxValues: 80_000 };
export const CONFIG_FILE_LIMITS: YamlLimits = { maxBytes: 4 * MIB, maxValues: 80_000 };
/** For what the server reads from a repository, while every other call waits. */
export const REPOSITORY_FILE_LIMITS: YamlLimits = { maxBytes: MIB / 2, maxValues: 2000 };

/** A YAML file that was read. `errorAt` reports a mistake found later with its file, line and key. */
export interface YamlFile<T> {
  value: T;
  errorAt(mistake: ValidationMistake): AgentboxError;
}

export interface YamlReadOptions {
  /** What errors call the file. */
  name: string;
  code: ErrorCode;
  /** When absent, those of a file from a repository. */
  limits?: YamlLimits;
}

/** Where the deepest existing key of `path` is written, and its value if the whole path exists. */
function findPath(document: Document, path: PropertyKey[]): { offset: number; node?: unknown } {
  let node: unknown = document.contents;
  let offset = 0;
  for (const step of path) {
    const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && key.source === String(step)) : undefined;
    const marker = isSeq(node) ? node.items[Number(step)] : pair?.key;
    if (!isNode(marker)) return { offset };
    offset = marker.range?.[0] ?? offset;
    node = pair ? pair.value : marker;
  }
  return { offset, node };
}

function lineAt(text: string, offset: number): number {
  let line = 1;
  for (let at = text.indexOf("\n"); at >= 0 && at < offset; at = text.indexOf("\n", at + 1)) line++;
  return line;
}

/** Text such as `[ -f x ]` or `Note: this` is valid YAML, but not text. */
function withQuotingHint({ path, problem }: ValidationMistake, node: unknown, root: ExpectedValue): ValidationMistake {
  const expected = path.reduce((at, step) => (typeof step === "number" ? at.item() : at.atKey(String(step))), root);
  if (!isCollection(node) || !expected.takes("string") || expected.takes(isSeq(node) ? "array" : "object")) {
    return { path, problem };
  }
  return {
    path,
    problem: `${problem}. YAML reads ${isSeq(node) ? "a list" : "a mapping"} here; if it is text, ${QUOTING_ADVICE}`,
  };
}

/**
 * Reads YAML with each value as the type that `schema` takes there, but does not validate it. Text arrives whole or is
 * refused. An error names the file, line and key; its `cause` is the text after the line.
 */
export function readYaml(written: string, schema: z.ZodType, source: YamlReadOptions): YamlFile<unknown> {
  const { name, code, limits = REPOSITORY_FILE_LIMITS } = source;
  if (written.length > limits.maxBytes) throw tooLargeError(name, code, limits.maxBytes);
  const text = written.replace(/\r\n?/g, "\n");
  const errorOn = (offset: number, sentence: string): AgentboxError =>
    new AgentboxError(code, `${name}:${lineAt(text, offset)}: ${sentence}`, { cause: sentence });
  const expected = new ExpectedValue([schema]);
  try {
    const document = parseSyntax(text, limits.maxValues);
    const top = { path: [], expected, isField: false, indent: 0 };
    const value = document.contents && new ValueReader(text, document, limits).read(document.contents, top);
    const errorAt = (mistake: ValidationMistake): AgentboxError => {
      const { offset, node } = findPath(document, mistake.path);
      return errorOn(offset, describeMistake(withQuotingHint(mistake, node, expected), "The file"));
    };
    return { value: value ?? {}, errorAt };
  } catch (error) {
    throw error instanceof YamlMistake ? errorOn(error.offset, error.message) : error;
  }
}

/** Reads YAML as `readYaml` does, and validates it. */
export function parseYamlWithSchema<S extends z.ZodType>(
  text: string,
  schema: S,
  source: YamlReadOptions,
): YamlFile<z.output<S>> {
  const { value, errorAt } = readYaml(text, schema, source);
  const checked = validate(schema, value);
  if (!checked.ok) throw errorAt(checked.mistake);
  return { value: checked.value, errorAt };
}

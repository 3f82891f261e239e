import type { Scalar } from "yaml";
import type { ExpectedValue } from "./expected-value.js";

const BOOLEAN_WORD = /^(?:(true|yes|on)|false|no|off)$/i;
const DECIMAL = /^[-+]?(\d{1,20}|\d{1,3}(_\d{3}){1,6})(\.\d+)?$/;

const BARE_TILDE =
  "is a bare ~, which YAML reads as no value; write ~/ for the home folder, put it in quotes if it is text, or leave the key out";
const BARE_NULL = "is null, which YAML reads as no value; put it in quotes if it is text, or leave the key out";
const SWITCH_AS_COMMAND = "must be a shell command, not a yes or a no. If that word is the command, put it in quotes";

export const isEmptyScalar = (node: Scalar.Parsed): boolean => node.type === "PLAIN" && node.source === "";

/**
 * Whether a scalar in the place of a list is plainly its only entry. `a, b` or `-x 1` may be several, a number may be a
 * count, `none` may mean no entry, and one word in the place of tasks may be a file's name.
 */
export function isShorthandForOneItemList({ value }: Scalar.Parsed, expected: ExpectedValue): boolean {
  if (!expected.takes("array") || expected.takes("string") || typeof value !== "string") return false;
  const isOneWord = /^[^\s,;]+$/.test(value) && !BOOLEAN_WORD.test(value) && !/^(none|\d+|\[.*\])$/i.test(value);
  return isOneWord && expected.item().takes("string") && expected.item().textKind !== "prose";
}

/** The value of a scalar as the type that its place takes. What fits no type is left for the schema to refuse. */
export function readScalar(node: Scalar.Parsed, expected: ExpectedValue): { value: unknown } | { problem: string } {
  const { value, source } = node;
  if (expected.takes("null") || isEmptyScalar(node)) return { value };
  const booleanWord = BOOLEAN_WORD.exec(source);
  if (!expected.takes("string")) {
    if (booleanWord && expected.takes("boolean")) return { value: booleanWord[1] !== undefined };
    return { value: expected.takes("number") && DECIMAL.test(source) ? Number(source.replaceAll("_", "")) : value };
  }
  if (node.type !== "PLAIN" || node.tag) return { value };
  if (value === null) return { problem: source === "~" ? BARE_TILDE : BARE_NULL };
  // `checks: true` asks for checks. As a command, it would pass whatever the agent did.
  if (booleanWord && expected.textKind === "command" && !(value === false && expected.parse(false))) {
    return { problem: SWITCH_AS_COMMAND };
  }
  if (typeof value === "string") return { value };
  // A schema that turns a number into text would get 1.1 for 1.10.
  const staysTyped = typeof (expected.parse(value)?.data ?? "") !== "string";
  return { value: staysTyped ? value : source };
}

/** What a key with nothing after it stands for. Undefined means that the key is left out. */
export function readEmptyValue(expected: ExpectedValue, isField: boolean): unknown {
  if (expected.takes("null")) return null;
  const empty = expected.takes("string") ? "" : expected.takes("array") ? [] : expected.takes("object") ? {} : null;
  if (!isField) return empty;
  // A list that may not be empty, such as a user's models, would allow more if it were left out.
  const mustHaveEntries = empty !== "" && empty !== null && !expected.takes("number") && !expected.parse(empty);
  return mustHaveEntries ? empty : undefined;
}

import { readFileSync } from "node:fs";
import { AgentboxError, type ErrorCode } from "../contract/errors.js";
import { decodeText } from "../util/decode-text.js";
import { errnoCode, errorMessage } from "../util/errors.js";

/** The text of a file that a person saved. Throws an error with `code` if its encoding is not one that we read. */
export function decodeTextOrThrow(data: Uint8Array, name: string, code: ErrorCode): string {
  const text = decodeText(data);
  if (text !== undefined) return text;
  const problem = data.includes(0)
    ? "has NUL bytes, so it is binary, or UTF-16 without a byte-order mark"
    : "is not UTF-8 or UTF-16 text";
  throw new AgentboxError(code, `${name} ${problem}; save it as UTF-8.`);
}

const READ_PROBLEMS: Record<string, string> = {
  ENOENT: "it does not exist",
  EACCES: "permission is denied",
  EISDIR: "it is a folder",
};

export function cannotReadError(path: string, code: ErrorCode, cause: unknown): AgentboxError {
  const problem = READ_PROBLEMS[errnoCode(cause) ?? ""] ?? errorMessage(cause);
  return new AgentboxError(code, `Cannot read ${path}: ${problem}.`, { cause });
}

export function readTextFile(path: string, code: ErrorCode): string {
  let data: Buffer;
  try {
    data = readFileSync(path);
  } catch (cause) {
    throw cannotReadError(path, code, cause);
  }
  return decodeTextOrThrow(data, path, code);
}

import { readFileSync } from "node:fs";
import { AgentboxError, type ErrorCode } from "../contract/errors.js";
import { errnoOf, messageOf } from "../util/errors.js";

function encodingOf(data: Uint8Array): string {
  const [first, second] = data;
  if (first === 0xff && second === 0xfe) return "utf-16le";
  if (first === 0xfe && second === 0xff) return "utf-16be";
  // UTF-16 with no byte-order mark shows itself by the zero half of its first character.
  if (first && second === 0) return "utf-16le";
  if (first === 0 && second) return "utf-16be";
  return "utf-8";
}

/** Decodes a file that a person saved: UTF-8 or UTF-16, with or without a byte-order mark. */
export function decodeText(data: Uint8Array, name: string, code: ErrorCode): string {
  try {
    return new TextDecoder(encodingOf(data), { fatal: true }).decode(data);
  } catch (cause) {
    throw new AgentboxError(code, `${name} is not UTF-8 or UTF-16 text; save it as UTF-8.`, { cause });
  }
}

const READ_PROBLEMS: Record<string, string> = {
  ENOENT: "it does not exist",
  EACCES: "permission is denied",
  EISDIR: "it is a folder",
};

export function cannotRead(path: string, code: ErrorCode, cause: unknown): AgentboxError {
  const problem = READ_PROBLEMS[errnoOf(cause) ?? ""] ?? messageOf(cause);
  return new AgentboxError(code, `Cannot read ${path}: ${problem}.`, { cause });
}

export function readTextFile(path: string, code: ErrorCode): string {
  let data: Buffer;
  try {
    data = readFileSync(path);
  } catch (cause) {
    throw cannotRead(path, code, cause);
  }
  return decodeText(data, path, code);
}

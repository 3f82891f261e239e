import { closeSync, openSync, readSync } from "node:fs";
import { AgentboxError, type ErrorCode } from "../contract/errors.js";
import { decodeText } from "../util/decode-text.js";
import { errnoCode, errorMessage } from "../util/errors.js";
import { formatBytes, KIB, MIB } from "../util/units.js";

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

export function tooLargeError(
  name: string,
  code: ErrorCode,
  maxBytes: number,
  advice = "make it shorter",
): AgentboxError {
  return new AgentboxError(code, `${name} is over ${formatBytes(maxBytes)}, which is the limit; ${advice}.`);
}

/** Stops once it has more than `maxBytes`. A pipe or a device has no size to ask for beforehand. */
export function readFileUpToLimit(path: string, maxBytes: number): Buffer {
  const fd = openSync(path, "r");
  try {
    const chunks: Buffer[] = [];
    for (let total = 0; total <= maxBytes; ) {
      const chunk = Buffer.allocUnsafe(64 * KIB);
      const bytes = readSync(fd, chunk);
      if (bytes === 0) break;
      chunks.push(chunk.subarray(0, bytes));
      total += bytes;
    }
    return Buffer.concat(chunks);
  } finally {
    closeSync(fd);
  }
}

export function readTextFile(path: string, code: ErrorCode, maxBytes = 16 * MIB): string {
  let data: Buffer;
  try {
    data = readFileUpToLimit(path, maxBytes);
  } catch (cause) {
    throw cannotReadError(path, code, cause);
  }
  if (data.length > maxBytes) throw tooLargeError(path, code, maxBytes);
  return decodeTextOrThrow(data, path, code);
}

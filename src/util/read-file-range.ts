import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { errnoCode } from "./errors.js";

export type ByteRange = { offset: number; maxBytes: number } | { tail: number };

/** Reads a bounded part of a file that a container could write. A missing file is empty. */
export function readFileRange(path: string, range: ByteRange): { data: Buffer; from: number; size: number } {
  let fd: number;
  try {
    fd = openSync(path, "r");
  } catch (error) {
    if (errnoCode(error) === "ENOENT") return { data: Buffer.alloc(0), from: 0, size: 0 };
    throw error;
  }
  try {
    const { size } = fstatSync(fd);
    const from = "tail" in range ? Math.max(0, size - range.tail) : Math.min(range.offset, size);
    const buffer = Buffer.alloc(Math.min("tail" in range ? range.tail : range.maxBytes, size - from));
    return { data: buffer.subarray(0, readSync(fd, buffer, 0, buffer.length, from)), from, size };
  } finally {
    closeSync(fd);
  }
}

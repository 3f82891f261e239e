import { closeSync, fstatSync, openSync, readSync, statSync } from "node:fs";
import { errnoOf } from "../../contract/errors.js";

/** A part of a file as text, cut between characters. `start` and `end` are byte offsets. */
export interface Slice {
  text: string;
  start: number;
  end: number;
  size: number;
}

export type SliceRange = { offset: number; maxBytes: number } | { tail: number };

const isContinuation = (byte: number | undefined): boolean => byte !== undefined && (byte & 0xc0) === 0x80;

/** How many bytes at the end belong to a character that is not complete. */
function unfinishedBytes(data: Buffer): number {
  let back = 1;
  while (back < 4 && isContinuation(data[data.length - back])) back++;
  const lead = data[data.length - back] ?? 0;
  const needed = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : lead >= 0xc0 ? 2 : 1;
  return needed > back ? back : 0;
}

/** Reads a bounded part of a file that a sandbox wrote. A missing file is empty; a `growing` one may end mid-character. */
export function readSlice(path: string, range: SliceRange, growing = false): Slice {
  let fd: number;
  try {
    fd = openSync(path, "r");
  } catch (error) {
    if (errnoOf(error) === "ENOENT") return { text: "", start: 0, end: 0, size: 0 };
    throw error;
  }
  try {
    const { size } = fstatSync(fd);
    const from = "tail" in range ? Math.max(0, size - range.tail) : Math.min(range.offset, size);
    const buffer = Buffer.alloc(Math.min("tail" in range ? range.tail : range.maxBytes, size - from));
    const data = buffer.subarray(0, readSync(fd, buffer, 0, buffer.length, from));
    let skip = 0;
    while (from > 0 && skip < 3 && isContinuation(data[skip])) skip++;
    const stop = Math.max(skip, data.length - (growing || from + data.length < size ? unfinishedBytes(data) : 0));
    return { text: data.toString("utf8", skip, stop), start: from + skip, end: from + stop, size };
  } finally {
    closeSync(fd);
  }
}

export function modifiedAt(path: string): number | undefined {
  return statSync(path, { throwIfNoEntry: false })?.mtime.getTime();
}

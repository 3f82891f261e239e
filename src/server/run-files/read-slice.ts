import { statSync } from "node:fs";
import { type ByteRange, readFileRange } from "../../util/read-file-range.js";

/** A part of a file as text, cut between characters. `start` and `end` are byte offsets. */
export interface TextSlice {
  text: string;
  start: number;
  end: number;
  size: number;
}

export const isUtf8ContinuationByte = (byte: number | undefined): boolean =>
  byte !== undefined && (byte & 0xc0) === 0x80;

/** How many bytes at the end belong to a character that is not complete. */
function unfinishedBytes(data: Buffer): number {
  let back = 1;
  while (back < 4 && isUtf8ContinuationByte(data[data.length - back])) back++;
  const lead = data[data.length - back] ?? 0;
  const needed = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : lead >= 0xc0 ? 2 : 1;
  return needed > back ? back : 0;
}

/** A missing file is empty, and a `growing` one may end mid-character. */
export function readTextSlice(path: string, range: ByteRange, growing = false): TextSlice {
  const { data, from, size } = readFileRange(path, range);
  let skip = 0;
  while (from > 0 && skip < 3 && isUtf8ContinuationByte(data[skip])) skip++;
  const stop = Math.max(skip, data.length - (growing || from + data.length < size ? unfinishedBytes(data) : 0));
  return { text: data.toString("utf8", skip, stop), start: from + skip, end: from + stop, size };
}

export function fileModifiedAt(path: string): number | undefined {
  return statSync(path, { throwIfNoEntry: false })?.mtime.getTime();
}

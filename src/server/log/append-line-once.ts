import { closeSync, fdatasyncSync, fstatSync, openSync, readSync, writeFileSync } from "node:fs";

const NEWLINE = 0x0a;

/**
 * What to append so that the file ends with `line` exactly once. A crash may have written all or part of it. A
 * different unfinished line gets a newline first, so that it does not corrupt this one.
 */
function missingPart(tail: Buffer, line: Buffer): { bytes: Buffer; torn: boolean } {
  if (tail.subarray(-line.length).equals(line)) return { bytes: Buffer.alloc(0), torn: false };
  const unfinished = tail.subarray(tail.lastIndexOf(NEWLINE) + 1);
  if (line.subarray(0, unfinished.length).equals(unfinished)) {
    return { bytes: line.subarray(unfinished.length), torn: false };
  }
  return { bytes: Buffer.concat([Buffer.of(NEWLINE), line]), torn: true };
}

/** Appends and syncs a unique line, unless it is already the last. `torn` says that another line was unfinished. */
export function appendLineOnce(path: string, text: string): { torn: boolean } {
  const line = Buffer.from(`${text}\n`);
  const fd = openSync(path, "a+", 0o640);
  try {
    const { size } = fstatSync(fd);
    const tail = Buffer.alloc(Math.min(size, line.length + 1));
    readSync(fd, tail, 0, tail.length, size - tail.length);
    const { bytes, torn } = missingPart(tail, line);
    writeFileSync(fd, bytes);
    fdatasyncSync(fd);
    return { torn };
  } finally {
    closeSync(fd);
  }
}

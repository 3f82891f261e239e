import { closeSync, fdatasyncSync, fstatSync, openSync, readSync, writeFileSync } from "node:fs";

const NEWLINE = 0x0a;

/**
 * What must follow a file's last bytes so that it ends with `line`, whole and once. A crash may have left all of
 * it or a part; a torn line that is not ours is closed, so that it spoils no other.
 */
function missingPart(tail: Buffer, line: Buffer): { bytes: Buffer; torn: boolean } {
  if (tail.subarray(-line.length).equals(line)) return { bytes: Buffer.alloc(0), torn: false };
  const unfinished = tail.subarray(tail.lastIndexOf(NEWLINE) + 1);
  if (line.subarray(0, unfinished.length).equals(unfinished)) {
    return { bytes: line.subarray(unfinished.length), torn: false };
  }
  return { bytes: Buffer.concat([Buffer.of(NEWLINE), line]), torn: true };
}

/** Appends and syncs a line that is like no other, unless it is already the last. Says whether it met a torn line. */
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

import {
  closeSync,
  fdatasyncSync,
  fstatSync,
  openSync,
  readdirSync,
  readFileSync,
  readSync,
  renameSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { constants, gunzipSync } from "node:zlib";
import { listLogFiles } from "../../delegation-log/files.js";
import { syncDir } from "../../util/files.js";

const NEWLINE = 0x0a;
/** File times are coarser than the clock. */
const MTIME_SLACK_MS = 2000;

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

/** Moves a log that has reached its size to the next free number, and leaves an empty one. */
export function rotateLogIfFull(path: string, maxBytes: number): void {
  const file = statSync(path, { throwIfNoEntry: false });
  if (!file || file.size < maxBytes) return;
  const dir = dirname(path);
  const taken = readdirSync(dir).map((name) => Number(/^delegations-(\d{6})\.jsonl/.exec(name)?.[1] ?? 0));
  renameSync(path, join(dir, `delegations-${String(Math.max(...taken) + 1).padStart(6, "0")}.jsonl`));
  writeFileSync(path, "", { flag: "a", mode: file.mode & 0o777 });
  syncDir(dir);
}

/** Whether a tool such as logrotate moved a line away after it was written and before that was recorded. */
export function isLineInRotatedLog(path: string, line: string): boolean {
  const madeAt = Date.parse(JSON.parse(line).ts);
  return listLogFiles(dirname(path)).some((file) => {
    if (file.path === path || statSync(file.path).mtimeMs < madeAt - MTIME_SLACK_MS) return false;
    try {
      const bytes = readFileSync(file.path);
      return (file.gzip ? gunzipSync(bytes, { finishFlush: constants.Z_SYNC_FLUSH }) : bytes).includes(line);
    } catch {
      // A file that cannot be read must not hold back every later line.
      return false;
    }
  });
}

import { closeSync, fstatSync, openSync, readdirSync, readSync, statSync } from "node:fs";
import { join } from "node:path";
import { constants, gunzipSync } from "node:zlib";
import { errnoCode } from "../util/errors.js";

export interface LogFile {
  path: string;
  gzip: boolean;
}

const CURRENT = "delegations.jsonl";
/** Ours (`-000001.jsonl`) and logrotate's (`.jsonl.1`, `.jsonl-20260131`), either perhaps compressed. */
const LOG_NAME = /^delegations([-.][\d_-]+)?\.jsonl([-.][\d_-]+)?(\.gz)?$/;
/** Enough for a line whose keys someone has sorted, which puts `ts` near its end. */
const HEAD_BYTES = 16_384;
const GZIP_HEAD_BYTES = 4096;

/** The start of an open log file's text. A broken archive gives its raw bytes, as one line. */
export function readLogFileHead({ gzip }: LogFile, fd: number): Buffer {
  const buffer = Buffer.alloc(gzip ? GZIP_HEAD_BYTES : HEAD_BYTES);
  const head = buffer.subarray(0, readSync(fd, buffer, 0, buffer.length, 0));
  try {
    return gzip ? gunzipSync(head, { finishFlush: constants.Z_SYNC_FLUSH }) : head;
  } catch {
    return Buffer.concat([head, Buffer.from("\n")]);
  }
}

/** The first time in a log's text, however its JSON is spaced. */
export function findFirstTimestamp(head: Buffer): number | undefined {
  return Date.parse(/"ts"\s*:\s*"([^"]+)"/.exec(head.toString("latin1"))?.[1] ?? "") || undefined;
}

/** Undefined if a rotation has removed the file since it was listed. */
export function withOpenFile<T>(path: string, read: (fd: number) => T): T | undefined {
  let fd: number | undefined;
  try {
    fd = openSync(path, "r");
    return read(fd);
  } catch (error) {
    if (errnoCode(error) === "ENOENT") return undefined;
    throw error;
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

/** Files are ordered by this, since a copy changes a file's own times and rotation tools name files differently. */
function firstLineTime(file: LogFile): number | undefined {
  try {
    return withOpenFile(file.path, (fd) => findFirstTimestamp(readLogFileHead(file, fd)) ?? fstatSync(fd).mtimeMs);
  } catch {
    return statSync(file.path).mtimeMs;
  }
}

/** Orders files that begin in the same millisecond. Only logrotate gives an older file a higher number. */
function rotationOrder(name: string): number {
  const [, age] = /\.jsonl\.(\d+)/.exec(name) ?? [];
  return age ? -Number(age) : Number(name.replace(/\D/g, ""));
}

/** The files of the delegation log in `logsDir`, oldest first and so with the current one last. */
export function listLogFiles(logsDir: string): LogFile[] {
  let names: string[];
  try {
    names = readdirSync(logsDir).filter((name) => LOG_NAME.test(name));
  } catch (error) {
    if (errnoCode(error) === "ENOENT") return [];
    throw error;
  }
  // While a file is being compressed, it is there twice.
  const distinct = names.filter((name) => !(name.endsWith(".gz") && names.includes(name.slice(0, -3))));
  return distinct
    .flatMap((name) => {
      const file = { path: join(logsDir, name), gzip: name.endsWith(".gz") };
      const start = name === CURRENT ? Number.MAX_SAFE_INTEGER : firstLineTime(file);
      return start === undefined ? [] : [{ file, start, rank: rotationOrder(name) }];
    })
    .sort((a, b) => a.start - b.start || a.rank - b.rank)
    .map(({ file }) => file);
}

import { createHash } from "node:crypto";
import { fstatSync } from "node:fs";
import { type FileHandle, open } from "node:fs/promises";
import { pipeline } from "node:stream";
import { createGunzip } from "node:zlib";
import { AgentboxError } from "../contract/errors.js";
import type { LogLine } from "../contract/public/log-api.js";
import { errnoOf } from "../util/errors.js";
import { KIB, MIB } from "../util/units.js";
import { findFirstTimestamp, type LogFile, listLogFiles, readLogFileHead, withOpenFile } from "./files.js";
import type { TimeRange } from "./filter.js";
import { parseLogLine } from "./parse-line.js";

/** Small enough that parsing one chunk does not hold up the server's other calls. */
const CHUNK_BYTES = 256 * KIB;
const MAX_LINE_BYTES = MIB;
const NEWLINE = 0x0a;

/** Gets a line (undefined if damaged) and its start and end offsets. Returns true to stop reading. */
export type LogLineVisitor = (line: LogLine | undefined, start: number, end: number) => boolean;

async function* plainChunks(file: FileHandle, from: number): AsyncGenerator<Buffer> {
  const buffer = Buffer.allocUnsafe(CHUNK_BYTES);
  for (let position = from; ; ) {
    const { bytesRead } = await file.read(buffer, 0, CHUNK_BYTES, position);
    if (bytesRead === 0) return;
    position += bytesRead;
    yield buffer.subarray(0, bytesRead);
  }
}

async function* gzipChunks(file: FileHandle, from: number): AsyncGenerator<Buffer> {
  let position = 0;
  try {
    const compressed = file.createReadStream({ start: 0, autoClose: false });
    for await (const chunk of pipeline(compressed, createGunzip({ chunkSize: CHUNK_BYTES }), () => {})) {
      if (position + chunk.length > from) yield chunk.subarray(Math.max(0, from - position));
      position += chunk.length;
    }
  } catch (error) {
    if (!errnoOf(error)?.startsWith("Z_")) throw error;
    // What was lost counts as one damaged line.
    if (position >= from) yield Buffer.from("\0\n");
  }
}

/** Visits a segment's lines from an offset in its plain text. The current file's unfinished last line is skipped. */
export async function forEachLogLine(
  logsDir: string,
  listed: LogSegment,
  from: number,
  visit: LogLineVisitor,
  signal?: AbortSignal,
): Promise<void> {
  const opened = await openLogSegment(logsDir, listed);
  if (!opened) return;
  const { segment, file } = opened;
  let [start, position] = [from, from];
  let partialLine: Buffer[] = [];
  const finish = (text: string, end: number): boolean => {
    const lineStart = start;
    start = end;
    if (end - lineStart > MAX_LINE_BYTES) return visit(undefined, lineStart, end);
    return text !== "" && visit(parseLogLine(text), lineStart, end);
  };
  try {
    for await (const chunk of (segment.gzip ? gzipChunks : plainChunks)(file, from)) {
      signal?.throwIfAborted();
      let at = 0;
      for (let end = chunk.indexOf(NEWLINE); end >= 0; at = end + 1, end = chunk.indexOf(NEWLINE, at)) {
        const text =
          at === 0
            ? Buffer.concat([...partialLine, chunk.subarray(0, end)]).toString()
            : chunk.toString("utf8", at, end);
        if (finish(text, position + end + 1)) return;
      }
      position += chunk.length;
      if (at > 0 || position - start > MAX_LINE_BYTES) partialLine = [];
      partialLine.push(Buffer.from(chunk.subarray(at)));
    }
    if (!segment.path.endsWith("/delegations.jsonl")) finish(Buffer.concat(partialLine).toString(), position);
  } finally {
    await file.close();
  }
}

/** One file of the log. Its key is a hash of its first line, which survives a rename, a copy and compression. */
export interface LogSegment extends LogFile {
  key: string;
  /** The time in its first line if it has one (`dated`), and otherwise the time of the file's last change. */
  startMs: number;
  dated: boolean;
  bytes: number;
}

const KEY_BYTES = 1024;
const TRIES = 20;
/** Lines are in time order, unless the clock was set back. This allows for that. */
const CLOCK_SLACK_MS = 86_400_000;

/** Undefined for a file that has no whole line yet. */
function identify(file: LogFile, fd: number): LogSegment | undefined {
  const text = readLogFileHead(file, fd);
  const head = text.toString("latin1", 0, KEY_BYTES);
  const first = /^\n*[^\n]+\n/.exec(head)?.[0] ?? (head.length === KEY_BYTES ? head : undefined);
  if (first === undefined) return undefined;
  const { size, mtimeMs } = fstatSync(fd);
  const firstMs = findFirstTimestamp(text);
  const key = createHash("sha256").update(first).digest("hex").slice(0, 16);
  const startMs = Math.max(0, firstMs ?? Math.floor(mtimeMs));
  return { ...file, key, startMs, dated: firstMs !== undefined, bytes: size };
}

function keepsRotatingError(): AgentboxError {
  return new AgentboxError("wrong_state", "The log's files keep changing their names; try again.");
}

/** The log's files that hold lines, oldest first. They are listed again if a rotation happens meanwhile. */
export function listLogSegments(logsDir: string): LogSegment[] {
  for (let tries = 0, files = listLogFiles(logsDir); tries < TRIES; tries++) {
    const segments = files.flatMap((file) => withOpenFile(file.path, (fd) => identify(file, fd)) ?? []);
    const before = JSON.stringify(files);
    files = listLogFiles(logsDir);
    // Between logrotate's copy and its truncation, the same lines are in two files.
    if (JSON.stringify(files) === before)
      return [...new Map(segments.map((segment) => [segment.key, segment])).values()];
  }
  throw keepsRotatingError();
}

/** Whether the segment at an index can hold a line of the period. */
export function mayOverlapRange(segments: LogSegment[], at: number, { sinceMs, untilMs }: TimeRange): boolean {
  const [segment, next] = [segments[at], segments[at + 1]];
  if (!segment?.dated) return true;
  const endMs = next?.dated ? next.startMs : Number.POSITIVE_INFINITY;
  return endMs + CLOCK_SLACK_MS >= sinceMs && segment.startMs - CLOCK_SLACK_MS < untilMs;
}

/** Opens a segment wherever a rotation has put it since it was listed. Undefined if it has been deleted. */
async function openLogSegment(
  logsDir: string,
  listed: LogSegment,
): Promise<{ segment: LogSegment; file: FileHandle } | undefined> {
  let segment: LogSegment | undefined = listed;
  for (let tries = 0; segment; tries++) {
    if (tries === TRIES) throw keepsRotatingError();
    const file = await open(segment.path).catch((error) => {
      if (errnoOf(error) !== "ENOENT") throw error;
    });
    if (file && identify(segment, file.fd)?.key === listed.key) return { segment, file };
    await file?.close();
    segment = listLogSegments(logsDir).find(({ key }) => key === listed.key);
  }
  return undefined;
}

import type { FileHandle } from "node:fs/promises";
import { pipeline } from "node:stream";
import { createGunzip } from "node:zlib";
import type { LogLine } from "../contract/public/log-api.js";
import { errnoCode } from "../util/errors.js";
import { KIB, MIB } from "../util/units.js";
import { parseLogLine } from "./parse-line.js";
import { type LogSegment, openLogSegment } from "./segments.js";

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
    if (!errnoCode(error)?.startsWith("Z_")) throw error;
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

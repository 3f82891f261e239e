import type { LogLine } from "../contract/public/log-api.js";
import { MIB } from "../util/units.js";
import { parseLogLine } from "./parse-line.js";
import { readGzipChunks, readPlainChunks } from "./read-chunks.js";
import { withSeekableCopy } from "./seekable-copy.js";
import { type LogSegment, openLogSegment } from "./segments.js";

const MAX_LINE_BYTES = MIB;
const NEWLINE = 0x0a;

/** Gets a line (undefined if damaged) and its start and end offsets. Returns true to stop reading. */
export type LogLineVisitor = (line: LogLine | undefined, start: number, end: number) => boolean;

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
  const visitLines = async (chunks: AsyncIterable<Buffer>): Promise<void> => {
    for await (const chunk of chunks) {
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
  };
  try {
    if (!segment.gzip) await visitLines(readPlainChunks(file, from));
    else if (from === 0) await visitLines(readGzipChunks(file, from));
    else
      await withSeekableCopy(logsDir, segment, (copy) => visitLines(copy?.chunks(from) ?? readGzipChunks(file, from)));
  } finally {
    await file.close();
  }
}

/** The size of a segment's plain text, or undefined for a compressed one that can only be read from its start. */
export async function seekableTextBytes(logsDir: string, segment: LogSegment): Promise<number | undefined> {
  return segment.gzip ? withSeekableCopy(logsDir, segment, (copy) => copy?.bytes) : segment.bytes;
}

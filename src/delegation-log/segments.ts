import { fstatSync } from "node:fs";
import { type FileHandle, open } from "node:fs/promises";
import { AgentboxError } from "../contract/errors.js";
import { sha256Hex } from "../util/digest.js";
import { errnoCode } from "../util/errors.js";
import { findFirstTimestamp, type LogFile, listLogFiles, readLogFileHead, withOpenFile } from "./files.js";
import type { TimeRange } from "./filter.js";

/** One file of the log. Its key is a hash of its first line, which survives a rename, a copy and compression. */
export interface LogSegment extends LogFile {
  key: string;
  /** The time in its first line if it has one (`dated`), and otherwise the time of the file's last change. */
  startMs: number;
  dated: boolean;
  bytes: number;
  modifiedMs: number;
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
  const key = sha256Hex(first).slice(0, 16);
  const startMs = Math.max(0, firstMs ?? Math.floor(mtimeMs));
  return { ...file, key, startMs, dated: firstMs !== undefined, bytes: size, modifiedMs: mtimeMs };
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
export async function openLogSegment(
  logsDir: string,
  listed: LogSegment,
): Promise<{ segment: LogSegment; file: FileHandle } | undefined> {
  let segment: LogSegment | undefined = listed;
  for (let tries = 0; segment; tries++) {
    if (tries === TRIES) throw keepsRotatingError();
    const file = await open(segment.path).catch((error) => {
      if (errnoCode(error) !== "ENOENT") throw error;
    });
    if (file && identify(segment, file.fd)?.key === listed.key) return { segment, file };
    await file?.close();
    segment = listLogSegments(logsDir).find(({ key }) => key === listed.key);
  }
  return undefined;
}

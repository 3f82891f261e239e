import { createHash } from "node:crypto";
import { closeSync, fstatSync, openSync } from "node:fs";
import { type FileHandle, open } from "node:fs/promises";
import { constants, gunzipSync } from "node:zlib";
import { AgentboxError } from "../contract/errors.js";
import { errnoOf } from "../util/errors.js";
import { firstTimeIn, type LogFile, listLogFiles, readHead } from "./files.js";
import type { Period } from "./filter.js";

/** A file of the log, known by its first line: that lasts through a rename, a copy and compression. */
export interface Part extends LogFile {
  key: string;
  /** The time of its first line, or if that is not `dated`, of its last change. */
  startMs: number;
  dated: boolean;
  bytes: number;
}

const KEY_BYTES = 1024;
const TRIES = 20;
/** Lines are in the order of their times, but for a clock that was set back. */
const CLOCK_SLACK_MS = 86_400_000;

function inflate(head: Buffer): Buffer {
  try {
    return gunzipSync(head, { finishFlush: constants.Z_SYNC_FLUSH });
  } catch {
    return Buffer.concat([head, Buffer.from("\n")]);
  }
}

/** Nothing for a file that has no whole line yet. */
function identify(file: LogFile, fd: number): Part | undefined {
  const text = file.gzip ? inflate(readHead(file, fd)) : readHead(file, fd);
  const head = text.toString("latin1", 0, KEY_BYTES);
  const first = /^\n*[^\n]+\n/.exec(head)?.[0] ?? (head.length === KEY_BYTES ? head : undefined);
  if (first === undefined) return undefined;
  const { size, mtimeMs } = fstatSync(fd);
  const firstMs = firstTimeIn(text);
  const key = createHash("sha256").update(first).digest("hex").slice(0, 16);
  const startMs = Math.max(0, firstMs ?? Math.floor(mtimeMs));
  return { ...file, key, startMs, dated: firstMs !== undefined, bytes: size };
}

function partsOf(file: LogFile): Part[] {
  let fd: number;
  try {
    fd = openSync(file.path, "r");
  } catch (error) {
    if (errnoOf(error) === "ENOENT") return [];
    throw error;
  }
  try {
    const part = identify(file, fd);
    return part ? [part] : [];
  } finally {
    closeSync(fd);
  }
}

function restless(): AgentboxError {
  return new AgentboxError("wrong_state", "The log's files keep changing their names; try again.");
}

/** The log's files that hold lines, oldest first, from a moment at which none was being rotated. */
export function listParts(logsDir: string): Part[] {
  for (let tries = 0, files = listLogFiles(logsDir); tries < TRIES; tries++) {
    const parts = files.flatMap(partsOf);
    const before = JSON.stringify(files);
    files = listLogFiles(logsDir);
    // Between logrotate's copy and its truncation, the same lines are in two files.
    if (JSON.stringify(files) === before) return [...new Map(parts.map((part) => [part.key, part])).values()];
  }
  throw restless();
}

/** Whether the part at an index can hold a line of the period. */
export function mayHold(parts: Part[], at: number, { sinceMs, untilMs }: Period): boolean {
  const [part, next] = [parts[at], parts[at + 1]];
  if (!part?.dated) return true;
  const endMs = next?.dated ? next.startMs : Number.POSITIVE_INFINITY;
  return endMs + CLOCK_SLACK_MS >= sinceMs && part.startMs - CLOCK_SLACK_MS < untilMs;
}

/** Opens a part wherever a rotation has put it since it was listed. Nothing if it has been deleted. */
export async function openPart(logsDir: string, listed: Part): Promise<{ part: Part; file: FileHandle } | undefined> {
  let part: Part | undefined = listed;
  for (let tries = 0; part; tries++) {
    if (tries === TRIES) throw restless();
    const file = await open(part.path).catch((error) => {
      if (errnoOf(error) !== "ENOENT") throw error;
    });
    if (file && identify(part, file.fd)?.key === listed.key) return { part, file };
    await file?.close();
    part = listParts(logsDir).find(({ key }) => key === listed.key);
  }
  return undefined;
}

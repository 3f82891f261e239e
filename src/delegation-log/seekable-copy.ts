// A gzip file can only be read from its start, so reading it in pages would cost the square of its size. It is therefore
// compressed again once, in blocks that can be read singly, into a temporary file that the later pages share.

import { randomUUID } from "node:crypto";
import { type FileHandle, open, unlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { constants, deflateRaw, inflateRaw } from "node:zlib";
import { errnoCode } from "../util/errors.js";
import { CHUNK_BYTES, readGzipChunks } from "./read-chunks.js";
import { type LogSegment, openLogSegment } from "./segments.js";

const MAX_IDLE_COPIES = 4;
const IDLE_MS = 60_000;

const [deflate, inflate] = [promisify(deflateRaw), promisify(inflateRaw)];

/** The text of a compressed log file, which can be read from any offset. */
class SeekableCopy {
  /** The size of the text. */
  bytes = 0;
  readonly #file: FileHandle;
  #fileBytes = 0;
  readonly #blocks: { textStart: number; fileStart: number; fileBytes: number }[] = [];

  constructor(file: FileHandle) {
    this.#file = file;
  }

  async append(text: Buffer): Promise<void> {
    const block = await deflate(text, { level: constants.Z_BEST_SPEED, chunkSize: CHUNK_BYTES });
    await this.#file.appendFile(block);
    this.#blocks.push({ textStart: this.bytes, fileStart: this.#fileBytes, fileBytes: block.length });
    this.bytes += text.length;
    this.#fileBytes += block.length;
  }

  async *chunks(from: number): AsyncGenerator<Buffer> {
    const first = this.#blocks.findLastIndex(({ textStart }) => textStart <= from);
    for (const { textStart, fileStart, fileBytes } of this.#blocks.slice(first)) {
      const { buffer } = await this.#file.read(Buffer.alloc(fileBytes), 0, fileBytes, fileStart);
      yield (await inflate(buffer, { chunkSize: CHUNK_BYTES })).subarray(Math.max(0, from - textStart));
    }
  }

  close(): Promise<void> {
    return this.#file.close();
  }
}

/** The file is unlinked at once, so that a crash leaves nothing behind. */
async function openTemporaryFile(): Promise<FileHandle> {
  const path = join(tmpdir(), `agentbox-log-${randomUUID()}`);
  const file = await open(path, "ax+", 0o600);
  await unlink(path);
  return file;
}

/** Undefined if the segment is gone, or the temporary folder is missing, full or read-only. */
async function makeCopy(logsDir: string, listed: LogSegment): Promise<SeekableCopy | undefined> {
  const source = await openLogSegment(logsDir, listed);
  let copy: SeekableCopy | undefined;
  try {
    if (!source?.segment.gzip) return undefined;
    copy = new SeekableCopy(await openTemporaryFile());
    for await (const chunk of readGzipChunks(source.file, 0)) await copy.append(chunk);
    return copy;
  } catch (error) {
    await copy?.close();
    if (errnoCode(error) === undefined) throw error;
    return undefined;
  } finally {
    await source?.file.close();
  }
}

interface CacheEntry {
  copy: Promise<SeekableCopy | undefined>;
  readers: number;
  expiry?: NodeJS.Timeout;
}

/** The least recently used comes first. */
const cache = new Map<string, CacheEntry>();

function evict(key: string, entry: CacheEntry): void {
  clearTimeout(entry.expiry);
  cache.delete(key);
  // An error has already reached the reader that waited for the copy.
  entry.copy.then((copy) => copy?.close()).catch(() => {});
}

/** Lends the copy of a compressed segment. Without one, the reader must start at the segment's beginning. */
export async function withSeekableCopy<T>(
  logsDir: string,
  segment: LogSegment,
  read: (copy: SeekableCopy | undefined) => T | Promise<T>,
): Promise<T> {
  const key = JSON.stringify([logsDir, segment.key, segment.bytes, segment.modifiedMs]);
  const entry = cache.get(key) ?? { copy: makeCopy(logsDir, segment), readers: 0 };
  cache.delete(key);
  cache.set(key, entry);
  clearTimeout(entry.expiry);
  entry.readers++;
  try {
    return await read(await entry.copy);
  } finally {
    if (--entry.readers === 0) entry.expiry = setTimeout(evict, IDLE_MS, key, entry).unref();
    const idle = [...cache].filter(([, { readers }]) => readers === 0);
    for (const oldest of idle.slice(0, -MAX_IDLE_COPIES)) evict(...oldest);
  }
}

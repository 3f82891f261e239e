import type { FileHandle } from "node:fs/promises";
import { pipeline } from "node:stream";
import { createGunzip } from "node:zlib";
import { errnoCode } from "../util/errors.js";
import { KIB } from "../util/units.js";

/** Small enough that parsing one chunk does not hold up the server's other calls. */
export const CHUNK_BYTES = 256 * KIB;

export async function* readPlainChunks(file: FileHandle, from: number): AsyncGenerator<Buffer> {
  const buffer = Buffer.allocUnsafe(CHUNK_BYTES);
  for (let position = from; ; ) {
    const { bytesRead } = await file.read(buffer, 0, CHUNK_BYTES, position);
    if (bytesRead === 0) return;
    position += bytesRead;
    yield buffer.subarray(0, bytesRead);
  }
}

export async function* readGzipChunks(file: FileHandle, from: number): AsyncGenerator<Buffer> {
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

import { appendFileSync, closeSync, copyFileSync, ftruncateSync, openSync, readSync, statSync } from "node:fs";
import { join } from "node:path";
import { dataDirLayout } from "../../config/data-dir-layout.js";

const MAX_BYTES = 64 << 20;
const CHUNK_BYTES = 64 << 10;

export const daemonLogPath = (dataDir: string): string => join(dataDirLayout(dataDir).logsDir, "agentbox.log");

/** Moves a full log's lines to `<path>.1`. Four processes hold the file open to append, so it is emptied in place. */
export function rotateLogIfFull(path: string, maxBytes = MAX_BYTES): void {
  if ((statSync(path, { throwIfNoEntry: false })?.size ?? 0) < maxBytes) return;
  const earlier = `${path}.1`;
  copyFileSync(path, earlier);
  const log = openSync(path, "r+");
  try {
    // What was written during the copy.
    const chunk = Buffer.alloc(CHUNK_BYTES);
    for (let at = statSync(earlier).size, read = 1; read > 0; at += read) {
      read = readSync(log, chunk, 0, CHUNK_BYTES, at);
      if (read > 0) appendFileSync(earlier, chunk.subarray(0, read));
    }
    ftruncateSync(log);
  } finally {
    closeSync(log);
  }
}

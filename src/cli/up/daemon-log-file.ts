import { appendFileSync, copyFileSync, statSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { dataDirLayout } from "../../config/data-dir-layout.js";
import { readFileRange } from "../../util/read-file-range.js";
import { MIB } from "../../util/units.js";

const MAX_BYTES = 64 * MIB;

export const daemonLogPath = (dataDir: string): string => join(dataDirLayout(dataDir).logsDir, "agentbox.log");

/** Moves a full log's lines to `<path>.1`. Four processes hold the file open to append, so it is emptied in place. */
export function rotateDaemonLogIfFull(path: string, maxBytes = MAX_BYTES): void {
  if ((statSync(path, { throwIfNoEntry: false })?.size ?? 0) < maxBytes) return;
  const earlier = `${path}.1`;
  copyFileSync(path, earlier);
  const writtenSinceCopy = (): Buffer => readFileRange(path, { offset: statSync(earlier).size, maxBytes: MIB }).data;
  for (let rest = writtenSinceCopy(); rest.length > 0; rest = writtenSinceCopy()) appendFileSync(earlier, rest);
  truncateSync(path);
}

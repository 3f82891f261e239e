import { AgentboxError } from "../contract/errors.js";
import type { LogLine, LogPage, LogRequest } from "../contract/public/log-api.js";
import { MIB } from "../util/units.js";
import { type Filter, filterOf } from "./filter.js";
import { listParts, mayHold, type Part } from "./parts.js";
import { scanPart, type Visit } from "./scan.js";

const DEFAULT_LINES = 50;
/** How much of a plain file is read at each step backwards. */
const WINDOW_BYTES = MIB;
/** The cursor before the first line that there will ever be. */
const BEGINNING = "0.0.0";
/** The offset after all of a compressed file, so that a follower who waits there need not inflate it at each poll. */
const PAST_END = 10 ** 15 - 1;

export interface PageOptions {
  signal?: AbortSignal | undefined;
  /** A page ends with the line that takes it past this. */
  maxBytes?: number;
}

interface Reading {
  filter: Filter;
  parts: Part[];
  isFull(lines: number, bytes: number): boolean;
  scan(part: Part, from: number, visit: Visit): Promise<void>;
}

/** Between two lines: an index into the parts, and an offset in that one. */
type Place = [at: number, offset: number];

const cursorAt = ({ key, startMs }: Part, offset: number): string => `${key}.${startMs}.${offset}`;

/** A place in a file that has been deleted is the start of the next. */
function placeOf(parts: Part[], cursor: string): Place {
  const [, key, startMs, offset] = /^([0-9a-f]+)\.(\d{1,15})\.(\d{1,15})$/.exec(cursor) ?? [];
  if (!key) throw new AgentboxError("invalid_request", "cursor must be the one that a page gave, unchanged.");
  const at = parts.findIndex((part) => part.key === key);
  return at >= 0 ? [at, Number(offset)] : [parts.filter((part) => part.startMs < Number(startMs)).length, 0];
}

async function readOn({ filter, parts, isFull, scan }: Reading, cursor = BEGINNING): Promise<LogPage> {
  const page: LogPage = { lines: [], more: false, cursor, damaged: 0 };
  const [first, firstOffset] = placeOf(parts, cursor);
  let bytes = 0;
  for (const [at, part] of parts.entries()) {
    if (at < first || page.more || !mayHold(parts, at, filter)) continue;
    let offset = at === first ? firstOffset : 0;
    if (offset === PAST_END) continue;
    await scan(part, offset, (line, start, end) => {
      offset = end;
      if (!line) page.damaged++;
      if (!line || !filter.matches(line)) return false;
      bytes += end - start;
      page.more = isFull(page.lines.push(line), bytes);
      return page.more;
    });
    page.cursor = cursorAt(part, part.gzip && !page.more ? PAST_END : offset);
  }
  return page;
}

interface Found {
  line: LogLine;
  start: number;
  bytes: number;
  damagedBefore: number;
}

/** The last matches that begin in a stretch of a part: as few as fill a page that has `lines` and `bytes` already. */
async function lastIn(
  { filter, isFull, scan }: Reading,
  part: Part,
  [from, to]: [number, number],
  [lines, bytes]: [number, number],
): Promise<{ found: Found[]; damaged: number }> {
  const found: Found[] = [];
  let [damaged, held] = [0, bytes];
  // From a byte earlier, so that what comes first is the end of another stretch's line.
  await scan(part, Math.max(0, from - 1), (line, start, end) => {
    if (start < from || start >= to) return start >= to;
    if (!line) damaged++;
    if (!line || !filter.matches(line)) return false;
    found.push({ line, start, bytes: end - start, damagedBefore: damaged });
    held += end - start;
    while (found[0] && isFull(lines + found.length - 1, held - found[0].bytes)) held -= found.shift()?.bytes ?? 0;
    return false;
  });
  return { found, damaged };
}

async function readBack(reading: Reading, cursor: string | undefined): Promise<LogPage> {
  const { filter, parts, isFull } = reading;
  const page: LogPage = { lines: [], more: false, cursor: BEGINNING, damaged: 0 };
  const [last, lastOffset] = cursor === undefined ? [parts.length, 0] : placeOf(parts, cursor);
  let bytes = 0;
  for (const [at, part] of [...parts.entries()].reverse()) {
    if (at > last || !mayHold(parts, at, filter)) continue;
    const size = part.gzip ? Number.POSITIVE_INFINITY : part.bytes;
    for (let to = at === last ? Math.min(size, lastOffset) : size; to > 0; ) {
      // A compressed file can only be read from its start.
      const from = part.gzip ? 0 : Math.max(0, to - WINDOW_BYTES);
      const { found, damaged } = await lastIn(reading, part, [from, to], [page.lines.length, bytes]);
      for (const match of found.toReversed()) {
        page.lines.push(match.line);
        bytes += match.bytes;
      }
      page.damaged += damaged;
      if (found[0] && isFull(page.lines.length, bytes)) {
        const { start, damagedBefore } = found[0];
        return { ...page, more: true, cursor: cursorAt(part, start), damaged: page.damaged - damagedBefore };
      }
      to = from;
    }
  }
  return page;
}

/** One page of the log. Its cursor is a place between two lines, from which either order can go on. */
export async function readLogPage(logsDir: string, request: LogRequest, options: PageOptions = {}): Promise<LogPage> {
  const { limit = DEFAULT_LINES, order, cursor } = request;
  const { signal, maxBytes = MIB } = options;
  const filter = filterOf(request);
  const reading: Reading = {
    filter,
    parts: listParts(logsDir),
    isFull: (lines, bytes) => lines >= limit || bytes >= maxBytes,
    scan: (part, from, visit) => scanPart(logsDir, part, from, visit, signal),
  };
  return order === "oldest" ? readOn(reading, cursor) : readBack(reading, cursor);
}

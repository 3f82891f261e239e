import type { BytePath } from "../files.js";
import { hasDirectionCharacters, hasSecret } from "./text.js";

export interface ScanBounds {
  maxBytes: number;
  maxLineBytes: number;
}

export const SCAN_BOUNDS: ScanBounds = { maxBytes: 32 << 20, maxLineBytes: 1 << 20 };

export interface Scan {
  secrets: Set<BytePath>;
  directions: Set<BytePath>;
  /** The files that have a line which was read only in part. */
  overlong: Set<BytePath>;
  /** Present when the patch was not read to its end: the files that were. */
  finished?: Set<BytePath>;
}

const ESCAPES: Record<string, string> = { a: "\x07", b: "\b", t: "\t", n: "\n", v: "\v", f: "\f", r: "\r" };

/** The path in a `+++` line, which git quotes as C does, and ends with a tab if it has a space. */
function pathOf(header: string): BytePath {
  const name = header.slice("+++ ".length).replace(/\t$/, "");
  const unescaped = (_: string, code: string): string =>
    code.length === 3 ? String.fromCharCode(Number.parseInt(code, 8)) : (ESCAPES[code] ?? code);
  return (name.startsWith('"') ? name.slice(1, -1).replace(/\\([0-7]{3}|.)/g, unescaped) : name).slice("b/".length);
}

/** Searches the added lines of a patch, holding one line at a time. */
export async function scanPatch(chunks: AsyncIterable<string>, bounds: ScanBounds = SCAN_BOUNDS): Promise<Scan> {
  const scan: Scan = { secrets: new Set(), directions: new Set(), overlong: new Set() };
  const finished = new Set<BytePath>();
  let path = "";
  let inHunk = false;
  const read = (line: string): void => {
    if (line.startsWith("diff ")) {
      finished.add(path);
      inHunk = false;
    } else if (!inHunk) {
      if (line.startsWith("+++ ")) path = pathOf(line);
      inHunk = line.startsWith("@@");
    } else if (line.startsWith("+")) {
      if (line.length > bounds.maxLineBytes) scan.overlong.add(path);
      if (hasDirectionCharacters(line)) scan.directions.add(path);
      if (!scan.secrets.has(path) && hasSecret(line.slice(1))) scan.secrets.add(path);
    }
  };
  let partial = "";
  let size = 0;
  for await (const chunk of chunks) {
    if (size > bounds.maxBytes) return { ...scan, finished };
    size += chunk.length;
    for (const [n, piece] of chunk.split("\n").entries()) {
      if (n > 0) {
        read(partial);
        partial = "";
      }
      if (partial.length <= bounds.maxLineBytes) partial += piece;
    }
  }
  return scan;
}

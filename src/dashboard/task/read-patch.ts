import parseDiff from "parse-diff";
import type { DashboardApi } from "../data/api.js";

const MAX_BYTES = 1 << 20;
const ESCAPES: Record<string, string> = { a: "\x07", b: "\b", t: "\t", n: "\n", v: "\v", f: "\f", r: "\r" };

export interface ParsedPatch {
  files: parseDiff.File[];
  whole: boolean;
}

/** `bytes` has a character for each byte. */
function decode(bytes: string): string {
  return new TextDecoder().decode(Uint8Array.from(bytes, (byte) => byte.charCodeAt(0)));
}

/** Git writes the odd bytes of a path as in C. */
function unquote(path: string): string {
  return path.replace(/(?:\\[0-7]{3})+|\\(.)/g, (octals, letter?: string) => {
    if (letter) return ESCAPES[letter] ?? letter;
    return decode(octals.replace(/\\(...)/g, (_, digits) => String.fromCharCode(Number.parseInt(digits, 8))));
  });
}

export function displayFileName({ from = "", to = "", deleted, new: added }: parseDiff.File): string {
  if (deleted) return unquote(from);
  return added || from === to ? unquote(to) : `${unquote(from)} → ${unquote(to)}`;
}

export async function readPatch(api: DashboardApi, signal: AbortSignal, invocation_id: string): Promise<ParsedPatch> {
  let page = await api("read_patch", { invocation_id }, signal);
  let bytes = atob(page.untrusted.base64);
  while (page.next_offset < Math.min(page.size, MAX_BYTES)) {
    page = await api("read_patch", { invocation_id, run_id: page.run_id, offset: page.next_offset }, signal);
    bytes += atob(page.untrusted.base64);
  }
  return { files: parseDiff(decode(bytes)), whole: page.complete && page.next_offset >= page.size };
}

import { stripVTControlCharacters } from "node:util";

const TAIL_CHARS = 3000;
const CAUSE_CHARS = 800;
const FRAME_HEADER_BYTES = 8;

/** The text of Docker's log frames, both streams in order. */
export function decodeLogFrames(frames: Buffer): string {
  const parts: Buffer[] = [];
  for (let at = 0; at + FRAME_HEADER_BYTES <= frames.length; ) {
    const end = at + FRAME_HEADER_BYTES + frames.readUInt32BE(at + 4);
    parts.push(frames.subarray(at + FRAME_HEADER_BYTES, end));
    at = end;
  }
  return Buffer.concat(parts).toString();
}

/** The end of a log. vLLM buries the cause under a second traceback, so the last error above the cut is kept too. */
export function logTail(log: string, secret: string | undefined): string {
  const plain = stripVTControlCharacters(log)
    .replace(/\r\n?/g, "\n")
    .replace(/[^\P{Cc}\n\t]/gu, "");
  const text = (secret ? plain.replaceAll(secret, "[redacted]") : plain).trim();
  if (text.length <= TAIL_CHARS) return text;
  const cause = text
    .slice(0, -TAIL_CHARS)
    .split("\n")
    .findLast((line) => /\wError: /.test(line));
  return `${cause ? `${cause.slice(0, CAUSE_CHARS)}\n` : ""}…${text.slice(-TAIL_CHARS)}`;
}

import { StringDecoder } from "node:string_decoder";

const BLANK_LINE = /\n\r?\n/g;

/** Every SSE parser skips a comment, while a strict client fails on an event that it does not know. */
export const KEEP_ALIVE_COMMENT = ": keep-alive\n\n";

export function formatData(payload: object): string {
  return `data: ${JSON.stringify(payload)}\n\n`;
}

export function formatEvent(payload: { type: string; [field: string]: unknown }): string {
  return `event: ${payload.type}\n${formatData(payload)}`;
}

/** An event's `data` lines, joined. */
export function dataOf(event: string): string {
  let data = "";
  for (const line of event.split("\n")) if (line.startsWith("data:")) data += `${line.slice(5)}\n`;
  return data.trim();
}

/** Cuts a byte stream into whole events, each with its own line ends, wherever the chunks were split. */
export class EventSplitter {
  readonly #decoder = new StringDecoder("utf8");
  /** The unfinished event. Only its tail, where a blank line may have begun, is searched again. */
  #head = "";
  #tail = "";

  get pendingChars(): number {
    return this.#head.length + this.#tail.length;
  }

  push(chunk: Uint8Array): string[] {
    const text = this.#tail + this.#decoder.write(chunk);
    const events: string[] = [];
    let start = 0;
    BLANK_LINE.lastIndex = 0;
    while (BLANK_LINE.test(text)) {
      events.push(this.#head + text.slice(start, BLANK_LINE.lastIndex));
      this.#head = "";
      start = BLANK_LINE.lastIndex;
    }
    const tailStart = Math.max(start, text.length - 2);
    this.#head += text.slice(start, tailStart);
    this.#tail = text.slice(tailStart);
    return events;
  }
}

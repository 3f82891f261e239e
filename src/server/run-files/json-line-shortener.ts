import { isUtf8ContinuationByte } from "./read-slice.js";

const [QUOTE, BACKSLASH, OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT, LETTER_U] = Buffer.from('"\\[]{}u');
const GAP = Buffer.from("[...]");
const NULL = Buffer.from("null");
/** Keys, ids and names are never cut. */
const MIN_STRING_BYTES = 128;
/** A string may take this much of the room that is left, so that later ones get some too. */
const STRING_SHARE = 1 / 3;
/** The rest is kept for the top-level fields, which say what an event is. */
const NESTED_SHARE = 7 / 8;

/**
 * Shortens one line of JSON as it arrives, in bounded memory, so that it still parses. A long string loses its end. A
 * top-level field that is too large even so becomes null.
 */
export class JsonLineShortener {
  readonly #output: Buffer;
  #length = 0;
  #depth = 0;
  /** Where the output of the top-level list or object that is open began. */
  #fieldStart = 0;
  #dropsField = false;
  #inString = false;
  /** Where the open string is cut. */
  #stringEnd = 0;
  #dropsString = false;
  /** How many bytes of an escape are still to come; -1 just after its backslash. */
  #escapeLeft = 0;

  constructor(maxBytes: number) {
    this.#output = Buffer.allocUnsafe(maxBytes);
  }

  /** Makes it ready for another line. */
  reset(): void {
    this.#length = this.#depth = this.#escapeLeft = 0;
    this.#dropsField = this.#inString = this.#dropsString = false;
  }

  push(bytes: Buffer): void {
    for (let at = 0; at < bytes.length; at++) {
      const byte = bytes[at] as number;
      if (this.#inString) this.#readInString(byte);
      else this.#readOutsideString(byte);
    }
  }

  /** The shortened line, or an empty string if even its top-level fields do not fit. */
  text(): string {
    return this.#length > this.#output.length ? "" : this.#output.toString("utf8", 0, this.#length);
  }

  #readInString(byte: number): void {
    if (this.#escapeLeft !== 0) {
      this.#escapeLeft = this.#escapeLeft > 0 ? this.#escapeLeft - 1 : byte === LETTER_U ? 4 : 0;
    } else if (byte === QUOTE) {
      this.#inString = this.#dropsString = false;
    } else {
      if (byte === BACKSLASH) this.#escapeLeft = -1;
      if (!this.#dropsString && this.#length >= this.#stringEnd && !isUtf8ContinuationByte(byte)) {
        for (const each of GAP) this.#write(each);
        this.#dropsString = true;
      }
    }
    if (!this.#dropsString) this.#write(byte);
  }

  #readOutsideString(byte: number): void {
    if (byte === QUOTE) {
      this.#inString = true;
      const room = this.#output.length - this.#length;
      this.#stringEnd = this.#length + Math.max(MIN_STRING_BYTES, Math.floor(room * STRING_SHARE));
    } else if (byte === OPEN_LIST || byte === OPEN_OBJECT) {
      if (++this.#depth === 2) this.#fieldStart = this.#length;
    } else if ((byte === CLOSE_LIST || byte === CLOSE_OBJECT) && --this.#depth === 1 && this.#dropsField) {
      this.#dropsField = false;
      for (const each of NULL) this.#write(each);
      return;
    }
    this.#write(byte);
  }

  #write(byte: number): void {
    if (this.#dropsField) return;
    // A write past the buffer's end does nothing, and `text` sees it in the length.
    this.#output[this.#length++] = byte;
    if (this.#depth < 2 || this.#length <= this.#output.length * NESTED_SHARE) return;
    this.#length = this.#fieldStart;
    this.#dropsField = true;
  }
}

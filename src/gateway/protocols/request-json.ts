import type { JsonObject } from "../../util/json.js";

/** Enough for the closing fields of any usual request. */
const ROOM_BYTES = 512;

/** A request's outgoing JSON. It is serialised and held once, for its size, its identity and the body alike. */
export class SerialisedRequest {
  /** All before the history: the settings that the model's count of a prompt may depend on. */
  readonly opening: Buffer;
  /** The history. Apart, one wide character also does not slow down the encoding of all the rest. */
  readonly entries: Buffer[];
  readonly bytes: number;
  readonly #buffer: Buffer;
  #end = 0;
  #hasRoom = true;

  constructor(head: JsonObject, historyField: string, history: object[]) {
    const opening = Buffer.from(JSON.stringify({ ...head, [historyField]: [] })).subarray(0, -"]}".length);
    const entries = history.map((entry) => Buffer.from(JSON.stringify(entry)));
    const size = entries.reduce((sum, { length }) => sum + length + 1, opening.length);
    // Filled with the commas that will stand between the entries.
    this.#buffer = Buffer.alloc(size + ROOM_BYTES, ",");
    this.opening = this.#write(opening, 0);
    this.entries = entries.map((entry, index) => this.#write(entry, index > 0 ? 1 : 0));
    this.bytes = this.#end + "]}".length;
  }

  /** The body, with the remaining fields, such as those that the budget decides. There must be one. */
  with(fields: JsonObject): Buffer {
    const closing = Buffer.from(`],${JSON.stringify(fields).slice(1)}`);
    const fits = this.#hasRoom && closing.length <= ROOM_BYTES;
    this.#hasRoom = false;
    if (!fits) return Buffer.concat([this.#buffer.subarray(0, this.#end), closing]);
    return this.#buffer.subarray(0, this.#end + closing.copy(this.#buffer, this.#end));
  }

  #write(piece: Buffer, gap: number): Buffer {
    const start = this.#end + gap;
    this.#end = start + piece.copy(this.#buffer, start);
    return this.#buffer.subarray(start, this.#end);
  }
}

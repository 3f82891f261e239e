import type { JsonObject } from "./json.js";

const COMMA = Buffer.from(",");

/** A request's outgoing JSON. Each piece is serialised once, for its size, its identity and the body alike. */
export class RequestJson {
  /** All before the history: the settings that the model's count of a prompt may depend on. */
  readonly opening: Buffer;
  /** The history. Apart, one wide character also does not slow down the encoding of all the rest. */
  readonly entries: Buffer[];
  readonly bytes: number;

  /** `head` must not be empty. */
  constructor(head: JsonObject, historyField: string, history: object[]) {
    this.opening = Buffer.from(`${JSON.stringify(head).slice(0, -1)},"${historyField}":[`);
    this.entries = history.map((entry) => Buffer.from(JSON.stringify(entry)));
    this.bytes = this.entries.reduce((sum, { length }) => sum + length + COMMA.length, this.opening.length + 1);
  }

  /** The body, with the remaining fields, such as those that the budget decides. There must be one. */
  with(fields: JsonObject): Buffer {
    const pieces = [this.opening];
    for (const entry of this.entries) {
      if (pieces.length > 1) pieces.push(COMMA);
      pieces.push(entry);
    }
    pieces.push(Buffer.from(`],${JSON.stringify(fields).slice(1)}`));
    return Buffer.concat(pieces);
  }
}

import type { JsonObject } from "../../util/json.js";

const COMMA = Buffer.from(",");

/** A request's outgoing JSON, serialised in pieces that are used to measure it, to hash its prefixes and to send it. */
export class SerialisedRequest {
  /** Everything before the history: the settings that the model's count of a prompt may depend on. */
  opening: Buffer;
  /** One for each entry of the history. */
  readonly entries: Buffer[];
  readonly bytes: number;

  /** `head` must not have the history's field. */
  constructor(head: JsonObject, historyField: string, history: object[]) {
    this.opening = Buffer.from(JSON.stringify({ ...head, [historyField]: [] })).subarray(0, -"]}".length);
    this.entries = history.map((entry) => Buffer.from(JSON.stringify(entry)));
    this.bytes = this.#pieces().reduce((sum, { length }) => sum + length, "]}".length);
  }

  /** The whole body, ending in these fields, such as the output limit. There must be at least one. */
  with(fields: JsonObject, lastUserText?: string, beforeLast: object[] = []): Buffer {
    // All three protocols take a message of this form.
    const added = lastUserText ? [...beforeLast, { role: "user", content: lastUserText }] : [];
    const last = added.map((entry) => `,${JSON.stringify(entry)}`).join("");
    const body = Buffer.concat([...this.#pieces(), Buffer.from(`${last}],${JSON.stringify(fields).slice(1)}`)]);
    this.#shareMemoryWith(body);
    return body;
  }

  #pieces(): Buffer[] {
    const pieces = [this.opening];
    for (const entry of this.entries) {
      if (pieces.length > 1) pieces.push(COMMA);
      pieces.push(entry);
    }
    return pieces;
  }

  /** The pieces and the body both last until the reply ends, and would hold the request twice. */
  #shareMemoryWith(body: Buffer): void {
    this.opening = body.subarray(0, this.opening.length);
    let at = this.opening.length;
    for (const [index, { length }] of this.entries.entries()) {
      this.entries[index] = body.subarray(at, at + length);
      at += length + COMMA.length;
    }
  }
}

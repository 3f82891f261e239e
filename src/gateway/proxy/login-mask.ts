import { MIN_SECRET_LENGTH } from "../upstreams/secret-matcher.js";

const FILL = "x";
const HTML: Record<string, string> = { "&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&#39;" };

/** The characters of a base64 text that depend on `secret` alone, for each of the three offsets that it may have. */
function inBase64(secret: string, encoding: "base64" | "base64url"): string[] {
  return [0, 1, 2].map((offset) => {
    const bytes = Buffer.concat([Buffer.alloc(offset), Buffer.from(secret)]);
    return bytes.toString(encoding).slice(Math.ceil((offset * 4) / 3), Math.floor((bytes.length * 4) / 3));
  });
}

function spellingsOf(secret: string): string[] {
  const json = JSON.stringify(secret).slice(1, -1);
  // Every way of escaping leaves letters and digits alone, so this finds the ways that are not listed. A word
  // with no digit could be an ordinary one.
  const [longestWord = ""] = secret
    .split(/[^A-Za-z0-9]+/)
    .filter((word) => /\d/.test(word))
    .sort((a, b) => b.length - a.length);
  const derived = [
    ...[json, json.replaceAll("/", "\\/"), encodeURIComponent(secret), Buffer.from(secret).toString("hex")],
    ...[secret.replace(/[&<>"']/g, (char) => HTML[char] ?? char), longestWord],
    ...[...inBase64(secret, "base64"), ...inBase64(secret, "base64url")],
  ];
  return [secret, ...derived.filter((text) => text.length >= MIN_SECRET_LENGTH)];
}

/** Overwrites a login wherever a registry repeats it. Lengths stay the same, so Content-Length stays true. */
export class LoginMask {
  readonly #spellings: Buffer[];
  readonly #longest: number;

  constructor(secrets: string[]) {
    this.#spellings = [...new Set(secrets.flatMap(spellingsOf))].map((text) => Buffer.from(text));
    this.#longest = Math.max(...this.#spellings.map(({ length }) => length));
  }

  /** A header's value, which Node gives as Latin-1. */
  header(value: string): string {
    return this.#masked(Buffer.from(value, "latin1")).toString("latin1");
  }

  /** Holds back the end of each piece, since a login may go on in the next. */
  async *body(pieces: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    let [held, heldMasked]: [Buffer, Buffer] = [Buffer.alloc(0), Buffer.alloc(0)];
    for await (const piece of pieces) {
      const bytes = Buffer.concat([held, piece]);
      const masked = this.#masked(bytes, Buffer.concat([heldMasked, piece]));
      const end = Math.max(0, bytes.length - this.#longest + 1);
      [held, heldMasked] = [bytes.subarray(end), masked.subarray(end)];
      if (end > 0) yield masked.subarray(0, end);
    }
    yield heldMasked;
  }

  /** Searches the untouched bytes, since one spelling may overlap another. */
  #masked(bytes: Buffer, copy: Buffer = Buffer.from(bytes)): Buffer {
    for (const spelling of this.#spellings) {
      for (let at = bytes.indexOf(spelling); at >= 0; at = bytes.indexOf(spelling, at + 1)) {
        copy.fill(FILL, at, at + spelling.length);
      }
    }
    return copy;
  }
}

const MARKS = /\n|`+|~{3,}/g;
const QUOTED_LINE = /^(?: {4}|\t| {0,3}>)/;

/** Follows a text's Markdown from left to right, to tell which places are in code or in a block quote. */
export class QuoteTracker {
  readonly #text: string;
  #at = 0;
  #lineStart = 0;
  #fence = "";
  #inline = "";

  constructor(text: string) {
    this.#text = text;
  }

  /** Ask in the text's order. */
  isQuoted(at: number): boolean {
    const from = this.#at;
    for (const { 0: mark, index } of this.#text.slice(from, at).matchAll(MARKS)) this.#read(mark, from + index);
    this.#at = at;
    const indent = this.#text.slice(this.#lineStart, Math.min(at, this.#lineStart + 4));
    return this.#fence !== "" || this.#inline !== "" || QUOTED_LINE.test(indent);
  }

  /** Whether only white space is before the place that was last asked about, on its line. */
  get isAtLineStart(): boolean {
    return this.#startsLine(this.#at);
  }

  /** Passes over a part that is not Markdown. */
  skipTo(at: number): void {
    this.#at = at;
  }

  #startsLine(at: number): boolean {
    return at - this.#lineStart <= 16 && this.#text.slice(this.#lineStart, at).trim() === "";
  }

  #read(mark: string, at: number): void {
    if (mark === "\n") {
      this.#lineStart = at + 1;
      // Models also open a fence at the end of a sentence.
      if (this.#inline.length >= 3) this.#fence = this.#inline;
      this.#inline = "";
    } else if (this.#fence) {
      const rest = this.#text.slice(at + mark.length, at + mark.length + 16);
      if (mark.startsWith(this.#fence) && this.#startsLine(at) && /^[ \t\r]*(\n|$)/.test(rest)) this.#fence = "";
    } else if (mark.startsWith("~")) {
      if (this.#startsLine(at)) this.#fence = mark;
    } else if (!this.#inline) this.#inline = mark;
    else if (mark === this.#inline) this.#inline = "";
  }
}

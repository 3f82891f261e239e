import { beginsAsBareJsonCall, possibleCallStart } from "./text-calls.js";
import { expectedClosingTag } from "./think-tags.js";

/** More white space than this at a reply's start is not searched again with each piece. */
const MAX_UNDECIDED_CHARS = 256;

/** Follows a text as it arrives, and says how much of it can be neither reasoning nor a call. */
export class PlainTextScanner {
  /** This many characters can be passed on. */
  clearChars = 0;
  /** Whether the text began with a think tag, and the closing one has come. */
  hasSeenCloser = false;
  readonly #looksForCalls: boolean;
  #state: "start" | "reasoning" | "text" | "held" = "start";
  #closer = "";
  /** The end of the text, as far back as it is still needed. */
  #tail = "";

  constructor(looksForCalls: boolean) {
    this.#looksForCalls = looksForCalls;
  }

  add(piece: string): void {
    if (this.#state === "held") return;
    this.#tail += piece;
    if (this.#state === "start") this.#readStart();
    if (this.#state === "reasoning") {
      this.hasSeenCloser ||= this.#tail.includes(this.#closer);
      this.#tail = this.#tail.slice(-this.#closer.length);
    } else if (this.#state === "text") this.#readText();
  }

  #readStart(): void {
    const start = this.#tail.trimStart();
    const closer = expectedClosingTag(start);
    const isBareCall = this.#looksForCalls && beginsAsBareJsonCall(start);
    if (closer) [this.#state, this.#closer] = ["reasoning", closer];
    else if (isBareCall) this.#state = "held";
    else if (closer === false && isBareCall === false) this.#state = "text";
    else if (this.#tail.length > MAX_UNDECIDED_CHARS) this.#state = "held";
  }

  #readText(): void {
    const tail = this.#tail;
    const { at, isSettled } = this.#looksForCalls ? possibleCallStart(tail) : { at: tail.length, isSettled: false };
    if (isSettled) this.#state = "held";
    // White space before a call is no text of its own.
    if (this.clearChars === 0 && tail.slice(0, at).trim() === "") return;
    this.clearChars += at;
    this.#tail = tail.slice(at);
  }
}

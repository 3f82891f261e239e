import type { ReplyEnding } from "../../contract/internal/gateway-api.js";
import type { ToolCall } from "./neutral-form.js";
import type { ReplyEvent, ReplyReader } from "./reply-events.js";
import { parseToolArguments } from "./tool-arguments.js";

/**
 * A server with no reasoning parser leaves the model's reasoning in the text, between these. Many chat templates put the
 * first in the prompt, so that the text has only the second.
 */
const [THINK_START, THINK_END] = ["<think>", "</think>"];

function isOnlyReasoning(text: string): boolean {
  if (!text.startsWith(THINK_START)) return false;
  const end = text.indexOf(THINK_END);
  return end < 0 || text.slice(end + THINK_END.length).trim() === "";
}

/** Enough of a text to tell whether it ends with the closing tag, with one space for any white space after that. */
function shortenTextEnd(text: string): string {
  const trimmed = text.trimEnd();
  return trimmed.slice(-THINK_END.length) + (trimmed === text ? "" : " ");
}

function isWholeCall({ name, kind, input }: ToolCall): boolean {
  return name !== "" && (kind === "freeform" || parseToolArguments(input) !== undefined);
}

/** How much of a text's end is kept: enough for a short file and the sentence before it. */
const TAIL_CHARS = 8000;

/** Follows what one reply holds, in any protocol, to tell how it ended. */
export class ReplyEndingTracker {
  /** Absent until the reply has ended. */
  ending: ReplyEnding | undefined;
  reasoningTokens = 0;
  /** Why a call that the text attempts cannot be run. */
  failedCall: string | undefined;
  /** The text, from its first character that is not white space. It grows only while it may be reasoning. */
  #text = "";
  #mayBeReasoning = false;
  /** The end of the text, which reaches back past any white space. */
  #textEnd = "";
  #lastCall: ToolCall | undefined;
  #tail = "";
  readonly #needsCall: boolean;
  readonly #stopsEarly: ((tail: string) => boolean) | undefined;

  /**
   * With `needsCall`, text is of no use to the agent, so a reply that has only text counts as empty. `stopsEarly` says
   * whether a text that ends so is no answer.
   */
  constructor(needsCall = false, stopsEarly?: (tail: string) => boolean) {
    this.#needsCall = needsCall;
    this.#stopsEarly = stopsEarly;
  }

  /** The end of the text. It is kept only with `stopsEarly`. */
  get tail(): string {
    // The cut may fall inside a surrogate pair.
    return this.#tail
      .slice(-TAIL_CHARS)
      .replace(/^[\udc00-\udfff]/, "")
      .trim();
  }

  /** Whether it has a call, or any text besides white space. */
  get hasOutput(): boolean {
    return this.#text !== "" || this.#lastCall !== undefined;
  }

  add(event: ReplyEvent): void {
    if (event.type === "call") this.#lastCall = event;
    if (event.type !== "text" || this.#needsCall) return;
    if (this.#stopsEarly) this.#tail += event.text;
    if (this.#tail.length > 2 * TAIL_CHARS) this.#tail = this.#tail.slice(-TAIL_CHARS);
    this.#textEnd += event.text;
    if (this.#textEnd.length > TAIL_CHARS) this.#textEnd = shortenTextEnd(this.#textEnd);
    if (this.#text === "") {
      this.#text = event.text.trimStart();
      this.#mayBeReasoning = this.#text.startsWith("<");
    } else if (this.#mayBeReasoning) this.#text += event.text;
  }

  /** Call it once the reader has been flushed. */
  end({ stop, reasoningTokens }: ReplyReader, failedCall?: string): void {
    this.failedCall = failedCall;
    this.reasoningTokens = reasoningTokens;
    this.ending = this.#classify(stop);
  }

  #classify(stop: ReplyReader["stop"]): ReplyEnding {
    if (stop === "length" || stop === "filter") return stop;
    // Servers give all sorts of reasons after a call, so a whole one counts whatever the reason.
    if (this.#lastCall && isWholeCall(this.#lastCall)) return "calls";
    if (this.#lastCall) return stop === "unknown" ? "unknown" : "broken_call";
    if (this.#text === "" || isOnlyReasoning(this.#text) || this.#textEnd.trimEnd().endsWith(THINK_END)) return "empty";
    if (this.failedCall) return "call_as_text";
    if (stop !== "end") return "unknown";
    return this.#stopsEarly?.(this.tail) ? "stopped_early" : "answer";
  }
}

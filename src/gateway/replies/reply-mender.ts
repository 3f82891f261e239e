import type { MendKind } from "../../contract/public/reply-mend-counts.js";
import { MIB } from "../../util/units.js";
import { type ToolOffer, textPart } from "../protocols/neutral-form.js";
import type { ReplyEvent, ReplyEventMender, ReplyReader } from "../protocols/reply-events.js";
import { mendCall } from "./mend-call.js";
import { PlainTextScanner } from "./plain-text-scanner.js";
import { findTextCalls } from "./text-calls.js";
import {
  type ReasoningSplit,
  splitAtLoneClosingTag,
  splitMidTextReasoning,
  splitTaggedReasoning,
} from "./think-tags.js";

/** About 500,000 tokens. What comes after that many characters passes as it is. */
const MAX_CHARS = 2 * MIB;
const MAX_MENDED_CALLS = 128;
/** Each reads the text so far. After that many, the text waits for the reply's end. */
const MAX_SPLIT_TRIES = 64;

/** What a run has learnt of its model. */
export interface ModelHabits {
  /** Its replies begin as reasoning with no opening tag, so their text cannot be passed on as it arrives. */
  omitsOpeningTag: boolean;
}

export interface ReplyMenderOptions {
  offer: ToolOffer;
  /** Whether the agent reads the reply as it arrives. */
  isLive: boolean;
  habits: ModelHabits;
  count(kind: MendKind): void;
}

/** Mends one reply's events. It holds back what may yet prove to be reasoning or a call. */
export class ReplyMender implements ReplyEventMender {
  hasMended = false;
  failedCall: string | undefined;
  readonly isLive: boolean;
  readonly #options: ReplyMenderOptions;
  /** Absent if all text waits for the end. */
  #gate: PlainTextScanner | undefined;
  /** In their order, so that a reply that needs no mending is passed on as it came. */
  #held: ReplyEvent[] = [];
  /** All the text, without the reasoning that was taken from it. */
  #text = "";
  #sentChars = 0;
  #reasoning = "";
  #readChars = 0;
  #calls = 0;
  #splitTries = 0;
  #hasSplit = false;
  /** After a real call, or past the size limit, text is left alone. */
  #isTextDone = false;

  constructor(options: ReplyMenderOptions) {
    this.#options = options;
    this.isLive = options.isLive;
    if (options.isLive && !options.habits.omitsOpeningTag) this.#gate = this.#newGate();
  }

  add(event: ReplyEvent): ReplyEvent[] {
    this.#readChars += event.type === "call" ? event.input.length : event.text.length;
    if (event.type === "call") this.#calls++;
    if (this.#readChars > MAX_CHARS || this.#calls > MAX_MENDED_CALLS) return [...this.release(), event];
    if (event.type === "call") {
      const call = mendCall(event, this.#options.offer.tools, (kind) => this.#count(kind));
      return [...(this.#isTextDone ? [] : this.#takeAllReasoning()), ...this.release(), call];
    }
    if (this.#isTextDone) return [event];
    if (event.type === "reasoning") this.#reasoning += event.text;
    if (event.type !== "text" && this.#held.length === 0) return [event];
    this.#held.push(event);
    if (event.type !== "text") return [];
    this.#text += event.text;
    this.#gate?.add(event.text);
    if (!this.#gate?.hasSeenCloser) return this.#pass(this.#gate?.clearChars ?? 0);
    let reasoning: ReplyEvent[] = [];
    while (this.#gate.hasSeenCloser && this.#splitTries++ < MAX_SPLIT_TRIES) {
      const split = splitTaggedReasoning(this.#text, false);
      if (!split) break;
      reasoning = reasoning.concat(this.#takeReasoning(split));
    }
    return reasoning.concat(this.#pass(this.#gate.clearChars));
  }

  end(stop: ReplyReader["stop"]): ReplyEvent[] {
    if (this.#isTextDone) return [];
    const reasoning = this.#takeAllReasoning();
    const hasText = /\S/.test(this.#text);
    const endedNormally = stop === "end" || stop === "calls";
    const found = endedNormally && findTextCalls(hasText ? this.#text : this.#reasoning, this.#options.offer);
    if (found && "problem" in found && hasText) this.failedCall = found.problem;
    if (!found || "problem" in found) return [...reasoning, ...this.release()];
    const before = hasText ? this.#text.slice(0, found.start) : "";
    const text = this.#pass(/\S/.test(before) ? before.length : 0);
    const others = this.release().filter(({ type }) => type !== "text");
    for (const _ of found.calls) this.#count("text_call");
    return [...reasoning, ...text, ...others, ...found.calls];
  }

  release(): ReplyEvent[] {
    this.#isTextDone = true;
    return this.#held.splice(0);
  }

  #newGate(): PlainTextScanner {
    return new PlainTextScanner(this.#options.offer.tools.length > 0);
  }

  #count(kind: MendKind): void {
    this.hasMended = true;
    this.#options.count(kind);
  }

  /** The held events up to this place in the text. */
  #pass(upToChars: number): ReplyEvent[] {
    let whole = 0;
    if (upToChars <= this.#sentChars) return [];
    for (const event of this.#held) {
      const chars = event.type === "text" ? event.text.length : 0;
      if (this.#sentChars + chars > upToChars) break;
      this.#sentChars += chars;
      whole++;
    }
    const events = this.#held.splice(0, whole);
    const [next] = this.#held;
    if (next?.type === "text" && this.#sentChars < upToChars) {
      events.push(textPart(next.text.slice(0, upToChars - this.#sentChars)));
      this.#held[0] = textPart(next.text.slice(upToChars - this.#sentChars));
      this.#sentChars = upToChars;
    }
    return events;
  }

  /** Call it once the text is whole. */
  #takeAllReasoning(): ReplyEvent[] {
    let events: ReplyEvent[] = [];
    for (let tries = 0; tries < MAX_SPLIT_TRIES && this.#sentChars === 0; tries++) {
      const split =
        splitTaggedReasoning(this.#text, true) ?? (this.isLive ? undefined : splitMidTextReasoning(this.#text));
      if (!split) break;
      events = events.concat(this.#takeReasoning(split));
    }
    // A server that sends reasoning apart has a parser for it.
    const split = this.#hasSplit || this.#reasoning ? undefined : splitAtLoneClosingTag(this.#text);
    if (!split) return events;
    this.#options.habits.omitsOpeningTag = true;
    return this.#sentChars === 0 ? this.#takeReasoning(split) : events;
  }

  /** None of the text has been passed on. */
  #takeReasoning({ reasoning, answer }: ReasoningSplit): ReplyEvent[] {
    if (!this.#hasSplit) this.#count("think_tags");
    this.#hasSplit = true;
    const events: ReplyEvent[] = this.#held.filter(({ type }) => type !== "text");
    this.#held = answer ? [textPart(answer)] : [];
    this.#text = answer;
    this.#gate &&= this.#newGate();
    this.#gate?.add(answer);
    if (!reasoning) return events;
    this.#reasoning += this.#reasoning ? `\n${reasoning}` : reasoning;
    // Only a Chat server takes back reasoning that it has not signed or stored.
    const from = "chat";
    return [...events, { type: "reasoning", text: reasoning }, { type: "reasoning_block", from, text: reasoning }];
  }
}

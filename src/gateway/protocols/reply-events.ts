import { randomUUID } from "node:crypto";
import type { JsonObject } from "../../util/json.js";
import type { TokenCounts } from "../budget/tokens-and-cost.js";
import type { TextPart, ToolCall } from "./neutral-form.js";
import type { ReasoningBlock } from "./reasoning-block.js";

interface ReasoningDelta {
  type: "reasoning";
  text: string;
  /** The field in which a Chat server sent it. */
  field?: string;
}

/**
 * A protocol-independent reply is a series of these. Text and reasoning arrive in pieces, and a reasoning block ends
 * the reasoning before it. A tool call arrives whole, because only a whole one can be repaired or run.
 */
export type ReplyEvent = TextPart | ReasoningDelta | ReasoningBlock | ToolCall;

export type StopReason = "end" | "calls" | "length" | "filter";

export interface ReplyMeta {
  /** Without a protocol's prefix. */
  id: string;
  model: string;
  /** In epoch seconds. */
  createdAt: number;
  /** Whether a Chat stream ends with its usage. */
  wantsUsage: boolean;
}

export function newReplyMeta(model: string, wantsUsage: boolean): ReplyMeta {
  const id = randomUUID().replaceAll("-", "").slice(-16);
  return { id, model, createdAt: Math.floor(Date.now() / 1000), wantsUsage };
}

export interface ReplyStopAndUsage {
  stop: StopReason;
  usage: TokenCounts;
  reasoningTokens: number;
}

/** Turns one upstream reply into events. The `UsageMeter` reads its usage and errors. */
export interface ReplyReader {
  /** `unknown` until the server has given a reason that we know. */
  readonly stop: StopReason | "unknown";
  readonly reasoningTokens: number;
  /** The stream's last event has been read. */
  readonly done: boolean;
  readEvent(data: string, event: JsonObject | undefined): void;
  readBody(body: JsonObject): void;
  /** Emits the events that are still buffered. */
  flush(): void;
}

export type ReplyEventListener = (event: ReplyEvent) => void;

/** Mends a model's slips in one reply. Each method gives the events that can be passed on now. */
export interface ReplyEventMender {
  /** Whether the agent reads the reply as it arrives. */
  readonly isLive: boolean;
  readonly hasMended: boolean;
  /** After the end: why a call that the text plainly attempts cannot be run. */
  readonly failedCall: string | undefined;
  add(event: ReplyEvent): ReplyEvent[];
  end(stop: ReplyReader["stop"]): ReplyEvent[];
  /** Gives up mending, as for a reply that broke off. */
  release(): ReplyEvent[];
}

/** Turns events into a protocol's stream. */
export interface ReplyWriter {
  start(): string;
  write(event: ReplyEvent): string;
  end(ending: ReplyStopAndUsage): string;
}

export function functionToolCall(id: string, name: string, input: string): ToolCall {
  return { type: "call", kind: "function", id, name, input };
}

/** Merges adjacent text for a whole reply. Reasoning deltas are dropped, since the blocks repeat them. */
export function mergeTextEvents(events: ReplyEvent[]): (TextPart | ReasoningBlock | ToolCall)[] {
  const joined: (TextPart | ReasoningBlock | ToolCall)[] = [];
  for (const event of events) {
    const last = joined.at(-1);
    if (event.type === "text" && last?.type === "text") last.text += event.text;
    else if (event.type !== "reasoning") joined.push({ ...event });
  }
  return joined;
}

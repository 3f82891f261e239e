import type { WireProtocol } from "../../config/models.js";

/** A piece of reasoning, with all that the protocol it came from needs to take it back. */
export interface ReasoningBlock {
  type: "reasoning_block";
  from: WireProtocol;
  text: string;
  /** Anthropic's on a thinking block, or Gemini's on a call. */
  signature?: string | undefined;
  /** Redacted or encrypted reasoning. */
  data?: string | undefined;
  /** The Responses item, the Chat field, or the call that a Gemini signature belongs to. */
  place?: string | undefined;
}

/** Gives the seals that came with a call, for a client that did not keep them. */
export type ReasoningLookup = (callId: string) => ReasoningBlock[];

const PREFIX = "agentbox1.";
const FIELDS = ["from", "text", "signature", "data", "place"] as const;
const MAX_ENCODED_BLOCKS = 16;

/** Seals as text for one of a client's opaque fields, so that its own history keeps them. */
export function encodeReasoningBlocks(reasoningBlocks: ReasoningBlock[]): string {
  const encode = (reasoning: ReasoningBlock): string =>
    FIELDS.map((key) => Buffer.from(reasoning[key] ?? "").toString("base64url")).join(".");
  return PREFIX + reasoningBlocks.map(encode).join("~");
}

export function isEncodedReasoning(value: unknown): value is string {
  return typeof value === "string" && value.startsWith(PREFIX);
}

function decode(encoded: string): ReasoningBlock[] {
  const fields = encoded
    .split(".", FIELDS.length)
    .map((field) => Buffer.from(field, "base64url").toString() || undefined);
  const [from, text = "", signature, data, place] = fields;
  return fields.length < FIELDS.length
    ? []
    : [{ type: "reasoning_block", from: from as WireProtocol, text, signature, data, place }];
}

/** The agent can forge these, as it could the blocks that they stand for. They hold nothing but text. */
export function decodeReasoningBlocks(value: unknown): ReasoningBlock[] {
  return isEncodedReasoning(value) ? value.slice(PREFIX.length).split("~", MAX_ENCODED_BLOCKS).flatMap(decode) : [];
}

export function isToolCallSignature({ from, signature }: ReasoningBlock): boolean {
  return from === "chat" && signature !== undefined;
}

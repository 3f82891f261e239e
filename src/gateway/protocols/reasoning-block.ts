import type { WireProtocol } from "../../config/models.js";

/** A finished piece of a model's reasoning, with everything needed to send it back to the provider that made it. */
export interface ReasoningBlock {
  type: "reasoning_block";
  from: WireProtocol;
  text: string;
  /** Anthropic's signature on a thinking block, or Gemini's on a tool call. */
  signature?: string | undefined;
  /** Redacted or encrypted reasoning. */
  data?: string | undefined;
  /** The Responses item, the Chat field, or the call that a Gemini signature belongs to. */
  place?: string | undefined;
}

/** Finds the reasoning that came with a tool call, for a client that did not keep it. */
export type ReasoningLookup = (callId: string) => ReasoningBlock[];

const PREFIX = "agentbox1.";
const FIELDS = ["from", "text", "signature", "data", "place"] as const;
const MAX_ENCODED_BLOCKS = 16;

/** Encodes reasoning for an opaque field that the client sends back. Saved transcripts hold this format, so keep it. */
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

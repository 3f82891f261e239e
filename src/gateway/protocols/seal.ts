import type { WireProtocol } from "../../config/models.js";

/** A piece of reasoning, with all that the protocol it came from needs to take it back. */
export interface Seal {
  type: "seal";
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
export type Recall = (callId: string) => Seal[];

const PREFIX = "agentbox1.";
const FIELDS = ["from", "text", "signature", "data", "place"] as const;
const MAX_PACKED = 16;

/** Seals as text for one of a client's opaque fields, so that its own history keeps them. */
export function packSeals(seals: Seal[]): string {
  const pack = (seal: Seal): string =>
    FIELDS.map((key) => Buffer.from(seal[key] ?? "").toString("base64url")).join(".");
  return PREFIX + seals.map(pack).join("~");
}

export function isPacked(value: unknown): value is string {
  return typeof value === "string" && value.startsWith(PREFIX);
}

function unpack(packed: string): Seal[] {
  const fields = packed
    .split(".", FIELDS.length)
    .map((field) => Buffer.from(field, "base64url").toString() || undefined);
  const [from, text = "", signature, data, place] = fields;
  return fields.length < FIELDS.length
    ? []
    : [{ type: "seal", from: from as WireProtocol, text, signature, data, place }];
}

/** The agent can forge these, as it could the blocks that they stand for. They hold nothing but text. */
export function unpackSeals(value: unknown): Seal[] {
  return isPacked(value) ? value.slice(PREFIX.length).split("~", MAX_PACKED).flatMap(unpack) : [];
}

export function isCallSignature({ from, signature }: Seal): boolean {
  return from === "chat" && signature !== undefined;
}

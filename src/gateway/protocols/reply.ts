import type { JsonObject } from "./json.js";

export interface ToolCall {
  /** Without a protocol's prefix. */
  id: string;
  name: string;
  /** Only Responses has namespaces. */
  namespace?: string | undefined;
  /** Text is the input of a freeform tool. */
  input: JsonObject | string;
}

/** A whole reply in no protocol's form. Each protocol can write it as a body or as a stream. */
export interface Reply {
  /** Without a protocol's prefix. */
  id: string;
  model: string;
  /** In epoch seconds. */
  createdAt: number;
  text: string;
  calls: ToolCall[];
  usage: { input_tokens: number; output_tokens: number };
}

/** A call's input where only an object will do. */
export function argumentsOf({ input }: ToolCall): JsonObject {
  return typeof input === "string" ? { input } : input;
}

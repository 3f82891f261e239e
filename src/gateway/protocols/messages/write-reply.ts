import type { JsonObject } from "../../../util/json.js";
import { NO_TOKENS, type Tokens } from "../../budget/ledger.js";
import { argumentsJson, argumentsObject } from "../arguments.js";
import type { Call, Text } from "../conversation.js";
import {
  type Ending,
  joinEvents,
  type ReplyEvent,
  type ReplyHead,
  type StopReason,
  type StreamWriter,
} from "../reply.js";
import { packSeals, type Seal } from "../seal.js";
import { formatEvent } from "../sse.js";
import { thinkingBlock } from "./write-request.js";

const STOPS: Record<StopReason, string> = {
  end: "end_turn",
  calls: "tool_use",
  length: "max_tokens",
  filter: "refusal",
};
const EMPTY = { text: { type: "text", text: "" }, thinking: { type: "thinking", thinking: "", signature: "" } };

/** Another provider's seal travels as the signature, which clients send back. */
function sealBlock(seal: Seal): JsonObject {
  if (seal.from === "messages") return thinkingBlock(seal);
  return { type: "thinking", thinking: seal.text, signature: packSeals([seal]) };
}

function blockOf(part: Text | Seal | Call): object {
  if (part.type === "call")
    return { type: "tool_use", id: part.id, name: part.name, input: argumentsObject(part.input) };
  return part.type === "seal" ? sealBlock(part) : part;
}

function usageOf(usage: Tokens): object {
  return {
    input_tokens: usage.input_tokens,
    cache_read_input_tokens: usage.cache_read_tokens,
    cache_creation_input_tokens: usage.cache_write_tokens,
    output_tokens: usage.output_tokens,
  };
}

function emptyMessage({ id, model }: ReplyHead): object {
  const unfinished = { content: [], stop_reason: null, stop_sequence: null, usage: usageOf(NO_TOKENS) };
  return { id: `msg_${id}`, type: "message", role: "assistant", model, ...unfinished };
}

export function writeBody(head: ReplyHead, events: ReplyEvent[], { stop, usage }: Ending): object {
  const content = joinEvents(events).map(blockOf);
  return { ...emptyMessage(head), content, stop_reason: STOPS[stop], usage: usageOf(usage) };
}

export class MessagesWriter implements StreamWriter {
  readonly #head: ReplyHead;
  #index = -1;
  #open: unknown;

  constructor(head: ReplyHead) {
    this.#head = head;
  }

  /** The other protocols count only at the end. Clients take the input, too, from `message_delta`. */
  start(): string {
    return formatEvent({ type: "message_start", message: emptyMessage(this.#head) });
  }

  write(event: ReplyEvent): string {
    switch (event.type) {
      case "text":
        return this.#enter("text") + this.#delta({ type: "text_delta", text: event.text });
      case "reasoning":
        return this.#enter("thinking") + this.#delta({ type: "thinking_delta", thinking: event.text });
      case "seal": {
        const block = sealBlock(event);
        if (block.type !== "thinking") return this.#begin(block) + this.#close();
        const signed = { type: "signature_delta", signature: block.signature };
        return this.#enter("thinking") + this.#delta(signed) + this.#close();
      }
      case "call": {
        const opening = this.#begin({ type: "tool_use", id: event.id, name: event.name, input: {} });
        const input = { type: "input_json_delta", partial_json: argumentsJson(event.input) };
        return opening + this.#delta(input) + this.#close();
      }
    }
  }

  end({ stop, usage }: Ending): string {
    const delta = { stop_reason: STOPS[stop], stop_sequence: null };
    const last = formatEvent({ type: "message_delta", delta, usage: usageOf(usage) });
    return this.#close() + last + formatEvent({ type: "message_stop" });
  }

  #enter(type: "text" | "thinking"): string {
    return this.#open === type ? "" : this.#begin(EMPTY[type]);
  }

  #begin(block: JsonObject): string {
    const closing = this.#close();
    this.#open = block.type;
    return closing + formatEvent({ type: "content_block_start", index: ++this.#index, content_block: block });
  }

  #delta(delta: object): string {
    return formatEvent({ type: "content_block_delta", index: this.#index, delta });
  }

  #close(): string {
    if (this.#open === undefined) return "";
    this.#open = undefined;
    return formatEvent({ type: "content_block_stop", index: this.#index });
  }
}

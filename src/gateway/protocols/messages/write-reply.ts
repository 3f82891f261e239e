import { type JsonObject, stringOrEmpty } from "../../../util/json.js";
import { type TokenCounts, ZERO_TOKEN_COUNTS } from "../../budget/tokens-and-cost.js";
import type { GatewayError, GatewayErrorReason } from "../../gateway-error.js";
import type { TextPart, ToolCall } from "../neutral-form.js";
import type { ErrorReply } from "../protocol-interface.js";
import { encodeReasoningBlocks, type ReasoningBlock } from "../reasoning-block.js";
import {
  mergeTextEvents,
  type ReplyEvent,
  type ReplyMeta,
  type ReplyStopAndUsage,
  type ReplyWriter,
  type StopReason,
} from "../reply-events.js";
import { formatSseEvent } from "../sse.js";
import { toolArgumentsAsJson, toolArgumentsAsObject } from "../tool-arguments.js";
import { toThinkingBlock } from "./translate-request.js";

const STOPS: Record<StopReason, string> = {
  end: "end_turn",
  calls: "tool_use",
  length: "max_tokens",
  filter: "refusal",
};
const EMPTY = { text: { type: "text", text: "" }, thinking: { type: "thinking", thinking: "", signature: "" } };

/** Another provider's reasoning is encoded in the signature, which clients send back. */
function writeReasoning(reasoning: ReasoningBlock): JsonObject {
  if (reasoning.from === "messages") return toThinkingBlock(reasoning);
  return { type: "thinking", thinking: reasoning.text, signature: encodeReasoningBlocks([reasoning]) };
}

function writeBlock(part: TextPart | ReasoningBlock | ToolCall): object {
  if (part.type === "call")
    return { type: "tool_use", id: part.id, name: part.name, input: toolArgumentsAsObject(part.input) };
  return part.type === "reasoning_block" ? writeReasoning(part) : part;
}

function writeUsage(usage: TokenCounts): object {
  return {
    input_tokens: usage.input_tokens,
    cache_read_input_tokens: usage.cache_read_tokens,
    cache_creation_input_tokens: usage.cache_write_tokens,
    output_tokens: usage.output_tokens,
  };
}

function emptyMessage({ id, model }: ReplyMeta): object {
  const unfinished = { content: [], stop_reason: null, stop_sequence: null, usage: writeUsage(ZERO_TOKEN_COUNTS) };
  return { id: `msg_${id}`, type: "message", role: "assistant", model, ...unfinished };
}

export function writeMessagesReplyBody(
  head: ReplyMeta,
  events: ReplyEvent[],
  { stop, usage }: ReplyStopAndUsage,
): object {
  const content = mergeTextEvents(events).map(writeBlock);
  return { ...emptyMessage(head), content, stop_reason: STOPS[stop], usage: writeUsage(usage) };
}

/** Each kind of delta, up to its text. */
const DELTA_OPENINGS = {
  text: '{"type":"text_delta","text":',
  thinking: '{"type":"thinking_delta","thinking":',
  signature: '{"type":"signature_delta","signature":',
  partial_json: '{"type":"input_json_delta","partial_json":',
};

export class MessagesStreamWriter implements ReplyWriter {
  readonly #head: ReplyMeta;
  #index = -1;
  #open: unknown;
  /** Every delta event of the open block, up to its delta. */
  #eventOpening = "";

  constructor(head: ReplyMeta) {
    this.#head = head;
  }

  /** The other protocols report usage only at the end. Clients also accept the input count in `message_delta`. */
  start(): string {
    return formatSseEvent({ type: "message_start", message: emptyMessage(this.#head) });
  }

  write(event: ReplyEvent): string {
    switch (event.type) {
      case "text":
        return this.#enter("text") + this.#delta("text", event.text);
      case "reasoning":
        return this.#enter("thinking") + this.#delta("thinking", event.text);
      case "reasoning_block": {
        const block = writeReasoning(event);
        if (block.type !== "thinking") return this.#begin(block) + this.#close();
        const signature = stringOrEmpty(block.signature);
        return this.#enter("thinking") + this.#delta("signature", signature) + this.#close();
      }
      case "call": {
        const opening = this.#begin({ type: "tool_use", id: event.id, name: event.name, input: {} });
        const input = toolArgumentsAsJson(event.input);
        return opening + this.#delta("partial_json", input) + this.#close();
      }
    }
  }

  end({ stop, usage }: ReplyStopAndUsage): string {
    const delta = { stop_reason: STOPS[stop], stop_sequence: null };
    const last = formatSseEvent({ type: "message_delta", delta, usage: writeUsage(usage) });
    return this.#close() + last + formatSseEvent({ type: "message_stop" });
  }

  #enter(type: "text" | "thinking"): string {
    return this.#open === type ? "" : this.#begin(EMPTY[type]);
  }

  #begin(block: JsonObject): string {
    const closing = this.#close();
    this.#open = block.type;
    const index = ++this.#index;
    this.#eventOpening = `event: content_block_delta\ndata: {"type":"content_block_delta","index":${index},"delta":`;
    return closing + formatSseEvent({ type: "content_block_start", index, content_block: block });
  }

  /** There is one for each token, so only its text goes through the serialiser. */
  #delta(field: keyof typeof DELTA_OPENINGS, text: string): string {
    return `${this.#eventOpening}${DELTA_OPENINGS[field]}${JSON.stringify(text)}}}\n\n`;
  }

  #close(): string {
    if (this.#open === undefined) return "";
    this.#open = undefined;
    return formatSseEvent({ type: "content_block_stop", index: this.#index });
  }
}

const STATUSES: Record<GatewayErrorReason, number> = {
  unauthorised: 401,
  not_found: 404,
  invalid: 400,
  too_large: 413,
  busy: 429,
  budget: 402,
  overflow: 400,
  unavailable: 502,
  upstream: 502,
};

const TYPES: Record<number, string> = {
  401: "authentication_error",
  402: "billing_error",
  404: "not_found_error",
  413: "request_too_large",
  429: "rate_limit_error",
  529: "overloaded_error",
};

/** Claude Code compacts its history when it reads these words. */
const OVERFLOW = "prompt is too long";

function httpStatus(error: GatewayError): number {
  return error.details.upstreamStatus ?? STATUSES[error.reason];
}

export function toMessagesError(error: GatewayError): { type: string; error: object } {
  const status = httpStatus(error);
  const type = TYPES[status] ?? (status < 500 ? "invalid_request_error" : "api_error");
  const reworded = error.reason === "overflow" && !error.message.includes(OVERFLOW);
  return { type: "error", error: { type, message: reworded ? `${OVERFLOW}: ${error.message}` : error.message } };
}

export function messagesErrorReply(error: GatewayError): ErrorReply {
  return { status: httpStatus(error), body: JSON.stringify(toMessagesError(error)) };
}

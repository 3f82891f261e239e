import { type JsonObject, objectOf, objectsOf, stringOf } from "../../../util/json.js";
import { textPart } from "../conversation.js";
import { type EmitReplyEvent, functionToolCall, type ReplyReader, type StopReason } from "../reply-events.js";
import { toolArgumentsToText } from "../tool-arguments.js";

const STOPS = new Map<unknown, StopReason>([
  ["max_tokens", "length"],
  ["model_context_window_exceeded", "length"],
  ["refusal", "filter"],
]);

interface OpenBlock {
  start: JsonObject;
  /** Thinking, or a call's JSON. */
  text: string;
  signature: string;
}

export class MessagesReplyReader implements ReplyReader {
  stop: StopReason = "end";
  readonly reasoningTokens = 0;
  done = false;
  readonly #emit: EmitReplyEvent;
  readonly #open = new Map<unknown, OpenBlock>();

  constructor(emit: EmitReplyEvent) {
    this.#emit = emit;
  }

  readEvent(_data: string, event: JsonObject | undefined): void {
    switch (event?.type) {
      case "content_block_start":
        this.#start(event.index, objectOf(event.content_block));
        break;
      case "content_block_delta":
        this.#add(event.index, objectOf(event.delta));
        break;
      case "content_block_stop":
        this.#close(event.index);
        break;
      case "message_delta":
        this.stop = STOPS.get(objectOf(event.delta).stop_reason) ?? this.stop;
        break;
      case "message_stop":
        this.done = true;
    }
  }

  readBody({ content, stop_reason }: JsonObject): void {
    for (const block of objectsOf(content)) this.#start(0, block);
    this.stop = STOPS.get(stop_reason) ?? "end";
  }

  flush(): void {
    for (const index of this.#open.keys()) this.#close(index);
  }

  #start(index: unknown, start: JsonObject): void {
    this.#close(index);
    this.#open.set(index, { start, text: "", signature: "" });
    this.#add(index, start);
  }

  #add(index: unknown, { text, thinking, signature, partial_json }: JsonObject): void {
    if (stringOf(text)) this.#emit(textPart(text as string));
    const block = this.#open.get(index);
    if (!block) return;
    if (stringOf(thinking)) this.#emit({ type: "reasoning", text: thinking as string });
    block.text += stringOf(thinking ?? partial_json);
    block.signature += stringOf(signature);
  }

  #close(index: unknown): void {
    const block = this.#open.get(index);
    if (!block) return;
    this.#open.delete(index);
    const { start, text, signature } = block;
    if (start.type === "tool_use") {
      this.#emit(functionToolCall(stringOf(start.id), stringOf(start.name), text || toolArgumentsToText(start.input)));
    } else if (start.type === "thinking" || start.type === "redacted_thinking") {
      const opaque = { signature: signature || undefined, data: stringOf(start.data) || undefined };
      this.#emit({ type: "reasoning_block", from: "messages", text, ...opaque });
    }
  }
}

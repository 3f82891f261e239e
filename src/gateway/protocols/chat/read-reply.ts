import { isCount, isObject, type JsonObject, objectOf, objectsOf, stringOf } from "../../../util/json.js";
import { textPart } from "../conversation.js";
import type { EmitReplyEvent, ReplyReader, StopReason } from "../reply-events.js";
import { ToolCallAssembler } from "./tool-call-assembler.js";

const STOPS = new Map<unknown, StopReason>([
  ["length", "length"],
  ["max_tokens", "length"],
  ["model_length", "length"],
  ["content_filter", "filter"],
]);

/** Some servers send a list of parts even here. */
function textIn(content: unknown): string {
  return Array.isArray(content) ? content.map((part) => stringOf(part?.text)).join("") : stringOf(content);
}

export class ChatReplyReader implements ReplyReader {
  stop: StopReason = "end";
  reasoningTokens = 0;
  done = false;
  readonly #emit: EmitReplyEvent;
  readonly #calls: ToolCallAssembler;
  #reasoning = "";
  #field = "";

  constructor(emit: EmitReplyEvent, toolNames: string[]) {
    this.#emit = emit;
    this.#calls = new ToolCallAssembler(toolNames);
  }

  readEvent(data: string, chunk: JsonObject | undefined): void {
    if (data === "[DONE]") this.done = true;
    else if (chunk) this.readBody(chunk);
  }

  readBody({ choices, usage }: JsonObject): void {
    const counted = isObject(usage) && objectOf(usage.completion_tokens_details).reasoning_tokens;
    if (isCount(counted)) this.reasoningTokens = counted;
    const choice: unknown = Array.isArray(choices) && choices[0];
    if (!isObject(choice)) return;
    const whole = !isObject(choice.delta);
    const message = objectOf(whole ? choice.message : choice.delta);
    this.#readText(message);
    const calls = objectsOf(message.tool_calls);
    if (calls.length === 0 && isObject(message.function_call)) calls.push({ function: message.function_call });
    for (const [index, call] of calls.entries()) this.#calls.add(whole ? { ...call, index } : call);
    // Calls wait for the stream's end even so: some servers finish after each fragment.
    if (choice.finish_reason) this.stop = STOPS.get(choice.finish_reason) ?? this.stop;
  }

  flush(): void {
    this.#endReasoning();
    this.#emitCalls(true);
  }

  #readText(message: JsonObject): void {
    // A server that sends both fields sends the same text in each.
    const field = stringOf(message.reasoning_content) ? "reasoning_content" : "reasoning";
    const reasoning = stringOf(message[field]);
    if (reasoning) {
      this.#reasoning += reasoning;
      this.#field = field;
      this.#emit({ type: "reasoning", text: reasoning, field });
    }
    const text = textIn(message.content) + stringOf(message.refusal);
    if (!text) return;
    this.#endReasoning();
    this.#emitCalls(false);
    this.#emit(textPart(text));
  }

  #endReasoning(): void {
    if (this.#reasoning)
      this.#emit({ type: "reasoning_block", from: "chat", text: this.#reasoning, place: this.#field });
    this.#reasoning = "";
  }

  #emitCalls(all: boolean): void {
    for (const { id, name, input, freeform, signature } of this.#calls.take(all)) {
      if (signature) this.#emit({ type: "reasoning_block", from: "chat", text: "", signature });
      this.#emit({ type: "call", kind: freeform ? "freeform" : "function", id, name, input });
    }
  }
}

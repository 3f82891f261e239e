import type { JsonObject } from "../../../util/json.js";
import { totalInputTokens } from "../../budget/tokens-and-cost.js";
import type { ToolCall } from "../neutral-form.js";
import { encodeReasoningBlocks, isToolCallSignature, type ReasoningBlock } from "../reasoning-block.js";
import type { ReplyEvent, ReplyMeta, ReplyStopAndUsage, ReplyWriter, StopReason } from "../reply-events.js";
import { formatSseData } from "../sse.js";
import { thoughtSignatureField } from "./gemini.js";

const FINISHES: Record<StopReason, string> = {
  end: "stop",
  calls: "tool_calls",
  length: "length",
  filter: "content_filter",
};

/** Gemini's signature is the only opaque Chat field that clients send back, so all reasoning blocks go there. */
function writeCall({ id, kind, name, input }: ToolCall, reasoningBlocks: ReasoningBlock[]): JsonObject {
  const foreign = reasoningBlocks.some(({ from }) => from !== "chat");
  const extra_content = thoughtSignatureField(
    foreign ? encodeReasoningBlocks(reasoningBlocks) : reasoningBlocks.find(isToolCallSignature)?.signature,
  );
  return kind === "freeform"
    ? { id, type: "custom", custom: { name, input }, extra_content }
    : { id, type: "function", function: { name, arguments: input }, extra_content };
}

function commonFields({ id, createdAt, model }: ReplyMeta, object: string): object {
  return { id: `chatcmpl-${id}`, object, created: createdAt, model };
}

function writeUsage({ usage, reasoningTokens }: ReplyStopAndUsage): object {
  return {
    prompt_tokens: totalInputTokens(usage),
    completion_tokens: usage.output_tokens,
    total_tokens: totalInputTokens(usage) + usage.output_tokens,
    prompt_tokens_details: { cached_tokens: usage.cache_read_tokens, cache_write_tokens: usage.cache_write_tokens },
    completion_tokens_details: { reasoning_tokens: reasoningTokens },
  };
}

export function writeChatReplyBody(head: ReplyMeta, events: ReplyEvent[], ending: ReplyStopAndUsage): object {
  const texts: Record<string, string> = {};
  const calls: JsonObject[] = [];
  const reasoningBlocks: ReasoningBlock[] = [];
  for (const event of events) {
    if (event.type === "reasoning_block") reasoningBlocks.push(event);
    else if (event.type === "call") calls.push(writeCall(event, reasoningBlocks.splice(0)));
    else {
      const field = event.type === "text" ? "content" : (event.field ?? "reasoning_content");
      texts[field] = (texts[field] ?? "") + event.text;
    }
  }
  const called = calls.length > 0 ? { content: null, tool_calls: calls } : { content: "" };
  const message = { role: "assistant", refusal: null, ...called, ...texts };
  const choice = { index: 0, message, logprobs: null, finish_reason: FINISHES[ending.stop] };
  return { ...commonFields(head, "chat.completion"), choices: [choice], usage: writeUsage(ending) };
}

export class ChatStreamWriter implements ReplyWriter {
  readonly #head: ReplyMeta;
  /** Every chunk up to its delta. */
  readonly #opening: string;
  readonly #reasoningBlocks: ReasoningBlock[] = [];
  #calls = 0;

  constructor(head: ReplyMeta) {
    this.#head = head;
    const fields = JSON.stringify(commonFields(head, "chat.completion.chunk")).slice(0, -1);
    this.#opening = `data: ${fields},"choices":[{"index":0,"delta":`;
  }

  start(): string {
    return this.#chunk({ role: "assistant", content: "" });
  }

  write(event: ReplyEvent): string {
    switch (event.type) {
      case "text":
        // There is one for each token, so only its text goes through the serialiser.
        return `${this.#opening}{"content":${JSON.stringify(event.text)}},"finish_reason":null}]}\n\n`;
      case "reasoning":
        return this.#chunk({ [event.field ?? "reasoning_content"]: event.text });
      case "call":
        return this.#chunk({
          tool_calls: [{ index: this.#calls++, ...writeCall(event, this.#reasoningBlocks.splice(0)) }],
        });
      case "reasoning_block":
        this.#reasoningBlocks.push(event);
        return "";
    }
  }

  end(ending: ReplyStopAndUsage): string {
    // A client that did not ask for usage may take every chunk to have a choice.
    const counts = this.#head.wantsUsage
      ? formatSseData({ ...commonFields(this.#head, "chat.completion.chunk"), choices: [], usage: writeUsage(ending) })
      : "";
    const finish = this.#chunk({}, `"${FINISHES[ending.stop]}"`);
    return `${finish}${counts}data: [DONE]\n\n`;
  }

  #chunk(delta: object, finish = "null"): string {
    return `${this.#opening}${JSON.stringify(delta)},"finish_reason":${finish}}]}\n\n`;
  }
}

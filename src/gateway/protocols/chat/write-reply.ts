import type { JsonObject } from "../../../util/json.js";
import { inputOf } from "../../budget/ledger.js";
import type { Call } from "../conversation.js";
import type { Ending, ReplyEvent, ReplyHead, StopReason, StreamWriter } from "../reply.js";
import { isCallSignature, packSeals, type Seal } from "../seal.js";
import { formatData } from "../sse.js";
import { signedWith } from "./gemini.js";

const FINISHES: Record<StopReason, string> = {
  end: "stop",
  calls: "tool_calls",
  length: "length",
  filter: "content_filter",
};

/** Chat has one opaque field that some clients send back, Gemini's, so other providers' seals go there too. */
function writeCall({ id, kind, name, input }: Call, seals: Seal[]): JsonObject {
  const foreign = seals.some(({ from }) => from !== "chat");
  const extra_content = signedWith(foreign ? packSeals(seals) : seals.find(isCallSignature)?.signature);
  return kind === "freeform"
    ? { id, type: "custom", custom: { name, input }, extra_content }
    : { id, type: "function", function: { name, arguments: input }, extra_content };
}

function headOf({ id, createdAt, model }: ReplyHead, object: string): object {
  return { id: `chatcmpl-${id}`, object, created: createdAt, model };
}

function usageOf({ usage, reasoningTokens }: Ending): object {
  return {
    prompt_tokens: inputOf(usage),
    completion_tokens: usage.output_tokens,
    total_tokens: inputOf(usage) + usage.output_tokens,
    prompt_tokens_details: { cached_tokens: usage.cache_read_tokens, cache_write_tokens: usage.cache_write_tokens },
    completion_tokens_details: { reasoning_tokens: reasoningTokens },
  };
}

export function writeBody(head: ReplyHead, events: ReplyEvent[], ending: Ending): object {
  const texts: Record<string, string> = {};
  const calls: JsonObject[] = [];
  const seals: Seal[] = [];
  for (const event of events) {
    if (event.type === "seal") seals.push(event);
    else if (event.type === "call") calls.push(writeCall(event, seals.splice(0)));
    else {
      const field = event.type === "text" ? "content" : (event.field ?? "reasoning_content");
      texts[field] = (texts[field] ?? "") + event.text;
    }
  }
  const called = calls.length > 0 ? { content: null, tool_calls: calls } : { content: "" };
  const message = { role: "assistant", refusal: null, ...called, ...texts };
  const choice = { index: 0, message, logprobs: null, finish_reason: FINISHES[ending.stop] };
  return { ...headOf(head, "chat.completion"), choices: [choice], usage: usageOf(ending) };
}

export class ChatWriter implements StreamWriter {
  readonly #head: ReplyHead;
  /** Every chunk up to its delta. */
  readonly #opening: string;
  readonly #seals: Seal[] = [];
  #calls = 0;

  constructor(head: ReplyHead) {
    this.#head = head;
    const fields = JSON.stringify(headOf(head, "chat.completion.chunk")).slice(0, -1);
    this.#opening = `data: ${fields},"choices":[{"index":0,"delta":`;
  }

  start(): string {
    return this.#chunk({ role: "assistant", content: "" });
  }

  write(event: ReplyEvent): string {
    switch (event.type) {
      case "text":
        return this.#chunk({ content: event.text });
      case "reasoning":
        return this.#chunk({ [event.field ?? "reasoning_content"]: event.text });
      case "call":
        return this.#chunk({ tool_calls: [{ index: this.#calls++, ...writeCall(event, this.#seals.splice(0)) }] });
      case "seal":
        this.#seals.push(event);
        return "";
    }
  }

  end(ending: Ending): string {
    // A client that did not ask for usage may take every chunk to have a choice.
    const counts = { ...headOf(this.#head, "chat.completion.chunk"), choices: [], usage: usageOf(ending) };
    const finish = this.#chunk({}, `"${FINISHES[ending.stop]}"`);
    return `${finish}${this.#head.wantsUsage ? formatData(counts) : ""}data: [DONE]\n\n`;
  }

  #chunk(delta: object, finish = "null"): string {
    return `${this.#opening}${JSON.stringify(delta)},"finish_reason":${finish}}]}\n\n`;
  }
}

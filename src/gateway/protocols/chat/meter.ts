import { isObject, parseObject } from "../json.js";
import { textBytesOf, tokensOf } from "../openai/usage.js";
import type { Reading, UsageMeter } from "../protocol.js";

export class ChatMeter implements UsageMeter {
  readonly reading: Reading = { reported: {}, final: false, ended: false, outputBytes: 0 };

  readEvent(data: string, chunk = parseObject(data)): void {
    const { reading } = this;
    if (data === "[DONE]") {
      reading.ended = true;
      reading.final = reading.reported.output_tokens !== undefined;
      return;
    }
    if (!chunk) return;
    if (chunk.error || chunk.object === "error") reading.error = data;
    for (const choice of Array.isArray(chunk.choices) ? chunk.choices.filter(isObject) : []) {
      reading.outputBytes += textBytesOf(choice.delta);
      if (choice.finish_reason === "error") reading.error = data;
      // Not every server sends [DONE]. The usage may still follow.
      else if (choice.finish_reason) reading.ended = true;
    }
    this.#takeUsage(chunk.usage);
  }

  readBody(text: string): void {
    const body = parseObject(text);
    this.reading.outputBytes = Buffer.byteLength(text);
    if (Array.isArray(body?.choices) && !body.error) this.reading.ended = true;
    else this.reading.error = text;
    this.#takeUsage(body?.usage);
  }

  /** Some servers put a running count in every chunk, which is final only once the reply has ended. */
  #takeUsage(usage: unknown): void {
    const tokens = tokensOf(usage, "prompt_tokens", "completion_tokens");
    if (tokens) Object.assign(this.reading, { reported: tokens, final: this.reading.ended });
  }
}

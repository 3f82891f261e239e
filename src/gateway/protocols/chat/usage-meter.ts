import { type JsonObject, objectOf, objectsOf, parseObject } from "../../../util/json.js";
import type { UsageReading } from "../../budget/request-charge.js";
import { countTextBytes, readOpenAiUsage } from "../openai/read-usage.js";
import type { UsageMeter } from "../protocol.js";

/** Servers repeat the role, ids and names in every chunk, and send reasoning in several fields. None of that is output. */
const NOT_PLAIN_OUTPUT = new Set(["role", "tool_calls", "reasoning", "reasoning_content", "reasoning_details"]);

function outputBytesOf(delta: JsonObject): number {
  const thought = delta.reasoning_content || delta.reasoning;
  let bytes = countTextBytes(thought);
  for (const key in delta) if (!NOT_PLAIN_OUTPUT.has(key)) bytes += countTextBytes(delta[key]);
  for (const call of objectsOf(delta.tool_calls)) {
    bytes += countTextBytes(objectOf(call.function).arguments ?? objectOf(call.custom).input);
  }
  if (thought) return bytes;
  for (const { text, summary, data } of objectsOf(delta.reasoning_details))
    bytes += countTextBytes(text ?? summary ?? data);
  return bytes;
}

function hasFailed({ finish_reason, error }: JsonObject): boolean {
  return finish_reason === "error" || Boolean(error);
}

export class ChatUsageMeter implements UsageMeter {
  readonly reading: UsageReading = { reported: {}, final: false, ended: false, outputBytes: 0 };

  readEvent(data: string, chunk = parseObject(data)): void {
    const { reading } = this;
    if (data === "[DONE]") {
      reading.ended = true;
      reading.final = reading.reported.output_tokens !== undefined;
      return;
    }
    if (!chunk) return;
    if (chunk.error || chunk.object === "error") reading.error = data;
    for (const choice of objectsOf(chunk.choices)) {
      reading.outputBytes += outputBytesOf(objectOf(choice.delta));
      if (hasFailed(choice)) reading.error = data;
      // Not every server sends [DONE]. The usage may still follow.
      else if (choice.finish_reason) reading.ended = true;
    }
    this.#takeUsage(chunk.usage);
  }

  readBody(text: string): void {
    const body = parseObject(text);
    this.reading.outputBytes = Buffer.byteLength(text);
    const choices = objectsOf(body?.choices);
    if (choices.length > 0 && !body?.error && !choices.some(hasFailed)) this.reading.ended = true;
    else this.reading.error = text;
    this.#takeUsage(body?.usage);
  }

  /** Some servers put a running count in every chunk, which is final only once the reply has ended. */
  #takeUsage(usage: unknown): void {
    const tokens = readOpenAiUsage(usage, "prompt_tokens", "completion_tokens");
    if (tokens) Object.assign(this.reading, { reported: tokens, final: this.reading.ended });
  }
}

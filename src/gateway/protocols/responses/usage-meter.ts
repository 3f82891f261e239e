import { isObject, type JsonObject, parseObject } from "../../../util/json.js";
import type { UsageReading } from "../../budget/request-charge.js";
import { countTextBytes, readOpenAiUsage } from "../openai/read-usage.js";
import type { UsageMeter } from "../protocol.js";

export class ResponsesUsageMeter implements UsageMeter {
  readonly reading: UsageReading = { reported: {}, final: false, ended: false, outputBytes: 0 };
  /** A server may send its output in deltas, in whole items, in the last event, or in all of them. */
  #itemBytes = 0;

  readEvent(data: string, event = parseObject(data)): void {
    if (!event) return;
    const response = isObject(event.response) ? event.response : {};
    switch (event.type) {
      case "response.output_item.done":
        this.#itemBytes += countTextBytes(event.item);
        this.#raiseOutput(this.#itemBytes);
        break;
      case "response.completed":
      case "response.incomplete":
        this.#finish(response, response.status === "failed");
        break;
      case "response.failed":
        this.#finish(response, true);
        break;
      default:
        if (event.type === "error" || event.error) this.reading.error = data;
        else this.reading.outputBytes += countTextBytes(event.delta);
    }
  }

  readBody(text: string): void {
    const body = parseObject(text);
    this.reading.outputBytes = Buffer.byteLength(text);
    if (Array.isArray(body?.output)) this.#finish(body, body.status === "failed");
    else this.reading.error = text;
  }

  #raiseOutput(bytes: number): void {
    this.reading.outputBytes = Math.max(this.reading.outputBytes, bytes);
  }

  #finish(response: JsonObject, failed: boolean): void {
    const tokens = readOpenAiUsage(response.usage, "input_tokens", "output_tokens");
    if (tokens) Object.assign(this.reading, { reported: tokens, final: true });
    this.#raiseOutput(countTextBytes(response.output));
    if (failed) this.reading.error = JSON.stringify({ error: response.error ?? "the response failed" });
    else this.reading.ended = true;
  }
}

import { isCount, isObject, parseObject } from "../../../util/json.js";
import type { UsageReading } from "../../budget/request-charge.js";
import type { UsageMeter } from "../protocol.js";

const FIELDS = [
  ["input_tokens", "input_tokens"],
  ["cache_read_input_tokens", "cache_read_tokens"],
  ["cache_creation_input_tokens", "cache_write_tokens"],
  ["output_tokens", "output_tokens"],
] as const;

export class MessagesUsageMeter implements UsageMeter {
  readonly reading: UsageReading = { reported: {}, final: false, ended: false, outputBytes: 0 };

  readEvent(data: string, event = parseObject(data)): void {
    switch (event?.type) {
      case "content_block_delta":
        this.#addOutput(event.delta);
        break;
      case "content_block_start":
        this.#addOutput(event.content_block);
        break;
      case "message_start":
        if (isObject(event.message)) this.#takeUsage(event.message.usage, false);
        break;
      case "message_delta":
        this.#takeUsage(event.usage, true);
        break;
      case "message_stop":
        this.reading.ended = true;
        break;
      case "error":
        this.reading.error = data;
    }
  }

  readBody(text: string): void {
    const body = parseObject(text);
    this.reading.outputBytes = Buffer.byteLength(text);
    this.#takeUsage(body?.usage, true);
    if (body && "content" in body) this.reading.ended = true;
    else this.reading.error = text;
  }

  #addOutput(part: unknown): void {
    if (!isObject(part)) return;
    for (const key in part) {
      const value = part[key];
      if (key !== "type" && typeof value === "string") this.reading.outputBytes += Buffer.byteLength(value);
    }
  }

  /** Counts are cumulative: the last value of each field wins. */
  #takeUsage(usage: unknown, last: boolean): void {
    if (!isObject(usage)) return;
    const { reported } = this.reading;
    for (const [wire, ours] of FIELDS) {
      const value = usage[wire];
      // Some servers fill the closing event's other fields with zeros; a cumulative count never falls to that.
      if (isCount(value) && (value > 0 || reported[ours] === undefined)) reported[ours] = value;
    }
    this.reading.final = last && isCount(usage.output_tokens) && reported.input_tokens !== undefined;
  }
}

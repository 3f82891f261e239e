import { messageOf } from "../../util/errors.js";
import { parseObject } from "../../util/json.js";
import { Fault } from "../fault.js";
import type { UsageMeter } from "../protocols/protocol.js";
import { dataOf, EventSplitter, eventOf, lastDataOf, type StreamEvent } from "../protocols/sse.js";
import type { RoutedRequest } from "../protocols/translation/index.js";
import type { Recoder } from "../protocols/translation/recoder.js";
import type { UpstreamReply } from "../upstreams/backend.js";
import { replyFault } from "../upstreams/faults.js";
import { redactReply } from "../upstreams/keys.js";
import { EventRedactor } from "../upstreams/redact-events.js";
import { MAX_REPLY_BYTES } from "../upstreams/reply-body.js";
import type { Responder } from "./responder.js";

interface RelayOptions {
  request: Pick<RoutedRequest, "stream" | "verbatim" | "createRecoder">;
  meter: UsageMeter;
  responder: Responder;
}

/** No event stream begins like JSON or a web page. */
const OPENS_A_BODY = Buffer.from("{[<");
const BLANK = Buffer.from(" \t\r\n\ufeff");

/** One reply on its way to the agent. Whether it is a stream is told from its bytes, whatever was asked or declared. */
class Passage {
  /** Absent while events pass as they are. */
  recoder: Recoder | undefined;
  readonly #options: RelayOptions;
  readonly #model: string;
  readonly #key: string | undefined;
  readonly #splitter = new EventSplitter();

  constructor(model: string, key: string | undefined, options: RelayOptions) {
    this.#model = model;
    this.#options = options;
    this.#key = key;
    const { request } = options;
    if (!request.verbatim || !request.stream) this.recoder = request.createRecoder();
  }

  /** Gives the reply's text if it was not a stream. */
  async read({ body, secrets }: UpstreamReply): Promise<string | undefined> {
    const redactor = secrets && new EventRedactor(secrets);
    const safe = (texts: string[]): StreamEvent[] => redactor?.push(texts) ?? texts.map(eventOf);
    const { reading } = this.#options.meter;
    const chunks: Uint8Array[] = [];
    let size = 0;
    let first: number | undefined;
    try {
      for await (const chunk of body) {
        first ??= chunk.find((byte) => !BLANK.includes(byte));
        if (first === undefined || OPENS_A_BODY.includes(first)) {
          chunks.push(chunk);
          size += chunk.length;
        } else {
          const bytes = chunks.length > 0 ? Buffer.concat([...chunks.splice(0), chunk]) : chunk;
          await this.#pass(safe(this.#splitter.push(bytes)));
          if (reading.error !== undefined) return undefined;
          size = this.#splitter.pendingChars;
        }
        if (size > MAX_REPLY_BYTES) throw new Error("the reply is too large");
      }
      if (first !== undefined && chunks.length > 0) {
        const text = Buffer.concat(chunks).toString().trimStart();
        return secrets?.redact(text) ?? text;
      }
      const rest = this.#splitter.rest();
      if (parseObject(dataOf(rest)) || dataOf(rest) === "[DONE]") await this.#pass(safe([`${rest}\n\n`]));
      return undefined;
    } finally {
      // What was held back has been generated, so the meter must see it.
      if (redactor && reading.error === undefined) await this.#pass(redactor.flush());
    }
  }

  /** Whole events only, so that a keep-alive or an error of ours can always come next. */
  async send(events: string): Promise<void> {
    if (events) await this.#options.responder.sendEvents(redactReply(events, this.#key), lastDataOf(events));
  }

  /** What a recoder throws is the upstream's mistake. */
  recode(recoder: Recoder, step: (recoder: Recoder) => string): string {
    try {
      return step(recoder);
    } catch (error) {
      throw replyFault(this.#model, messageOf(error), this.#key);
    }
  }

  async #pass(events: StreamEvent[]): Promise<void> {
    const { meter } = this.#options;
    let output = "";
    for (const { text, data, parsed } of events) {
      if (data) meter.readEvent(data, parsed);
      if (meter.reading.error !== undefined) break;
      output += this.recoder
        ? this.recode(this.recoder, (recoder) => recoder.readEvent(data, parsed, meter.reading))
        : text;
    }
    await this.send(output);
  }
}

/**
 * Meters a reply with status 200 and streams it to the agent, or returns its body if the agent asked for no stream.
 * Throws a fault unless the reply is whole.
 */
export async function relay(model: string, reply: UpstreamReply, options: RelayOptions): Promise<string | undefined> {
  const { key } = reply;
  const { meter, request } = options;
  const { reading } = meter;
  const passage = new Passage(model, key, options);
  let body: string | undefined;
  let cause = "the stream ended early";
  try {
    body = await passage.read(reply);
  } catch (error) {
    cause = messageOf(error);
    // Only a connection that breaks after the reply's end does no harm.
    if (error instanceof Fault) throw error;
  }
  if (body !== undefined) meter.readBody(body);
  if (reading.error !== undefined || !reading.ended) throw replyFault(model, reading.error ?? cause, key);
  if (body !== undefined && request.verbatim && !request.stream) return redactReply(body, key);
  if (body === undefined && !passage.recoder) return undefined;

  const rest = passage.recode(passage.recoder ?? request.createRecoder(), (recoder) => {
    if (body !== undefined) recoder.readBody(parseObject(body) ?? {});
    return recoder.finish(reading);
  });
  if (!request.stream) return redactReply(rest, key);
  await passage.send(rest);
  return undefined;
}

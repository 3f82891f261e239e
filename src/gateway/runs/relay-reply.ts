import { errorMessage } from "../../util/errors.js";
import { parseObject } from "../../util/json.js";
import { MIB } from "../../util/units.js";
import { GatewayError } from "../gateway-error.js";
import type { UsageMeter } from "../protocols/protocol-interface.js";
import type { ReplyEndingTracker } from "../protocols/reply-ending-tracker.js";
import type { ReplyEventMender, ReplyReader } from "../protocols/reply-events.js";
import { parseSseEvent, type SseEvent, SseEventSplitter } from "../protocols/sse.js";
import type { ReplyRewriter } from "../protocols/translation/reply-rewriter.js";
import type { TranslatedRequest } from "../protocols/translation/request-translator.js";
import { brokenReplyError, failedReplyError } from "../upstreams/errors.js";
import { redactKeyInReply, SseSecretRedactor } from "../upstreams/redact-secrets.js";
import { MAX_REPLY_BYTES } from "../upstreams/reply-body.js";
import type { UpstreamReply } from "../upstreams/upstream-interface.js";
import { isNormalEnding } from "./ask-again.js";
import type { HeldStream } from "./held-stream.js";

interface RelayOptions {
  request: Pick<TranslatedRequest, "stream" | "upstream" | "verbatim" | "createRewriter">;
  meter: UsageMeter;
  responder: Pick<HeldStream, "sendEvents">;
  /** Is told what the reply holds, and how it ended. */
  content: ReplyEndingTracker;
  mender?: ReplyEventMender | undefined;
  /** Is called as the reply is read, also while a mender holds it back. */
  onRead?(): void;
}

/** A longer stream is rewritten whether or not it is mended. */
const MAX_UNDECIDED_CHARS = 8 * MIB;

/** No event stream begins like JSON or a web page. */
const OPENS_A_BODY = Buffer.from("{[<");
const BLANK = Buffer.from(" \t\r\n\ufeff");

/** One reply on its way to the agent. Whether it is a stream is told from its bytes, whatever was asked or declared. */
class ReplyRelay {
  /** Absent while events pass as they are. */
  rewriter: ReplyRewriter | undefined;
  /** Reads a reply that passes as it is. A rewriter has its own. */
  readonly #reader: ReplyReader;
  readonly #options: RelayOptions;
  readonly #model: string;
  readonly #key: string | undefined;
  readonly #splitter = new SseEventSplitter();
  /** Both forms of a stream that needs rewriting only if it is mended, until that is known. */
  #undecided: { original: string; rewritten: string } | undefined;

  constructor(model: string, key: string | undefined, options: RelayOptions) {
    this.#model = model;
    this.#options = options;
    this.#key = key;
    const { request, content, mender } = options;
    this.#reader = request.upstream.createReader((event) => content.add(event), []);
    if (!request.verbatim || !request.stream || mender) this.rewriter = request.createRewriter(content, mender);
    if (request.verbatim && request.stream && mender?.isLive === false)
      this.#undecided = { original: "", rewritten: "" };
  }

  /** Gives the reply's text if it was not a stream. */
  async read({ body, secrets }: UpstreamReply): Promise<string | undefined> {
    const redactor = secrets && new SseSecretRedactor(secrets);
    const safe = (texts: string[]): SseEvent[] => redactor?.push(texts) ?? texts.map(parseSseEvent);
    const { meter, content } = this.#options;
    const { reading } = meter;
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
          // An unfinished reply may be held, so it must not wait for a server that keeps the stream open.
          if (reading.error !== undefined || (content.ending && !isNormalEnding(content.ending))) {
            // A body that has all arrived ends within this tick. Leaving before that would abort it, which is slow.
            await new Promise((resolve) => process.nextTick(resolve));
            return undefined;
          }
          size = this.#splitter.pendingChars;
        }
        if (size > MAX_REPLY_BYTES) throw new Error("the reply is too large");
      }
      if (first !== undefined && chunks.length > 0) {
        const text = Buffer.concat(chunks).toString().trimStart();
        return secrets?.redact(text) ?? text;
      }
      const rest = parseSseEvent(this.#splitter.rest());
      if (rest.parsed || rest.data === "[DONE]") await this.#pass(safe([`${rest.text}\n\n`]));
      return undefined;
    } finally {
      // What was held back has been generated, so the meter must see it.
      if (redactor && reading.error === undefined) await this.#pass(redactor.flush());
    }
  }

  /** Whole events only, so that a keep-alive or an error of ours can always come next. */
  async send(events: string): Promise<void> {
    if (events) await this.#options.responder.sendEvents(redactKeyInReply(events, this.#key));
  }

  /** Sends all that is still held back, and then `rest`. */
  async sendRest(rest: string): Promise<void> {
    const { original = "", rewritten = "" } = this.#undecided ?? {};
    this.#undecided &&= { original: "", rewritten: "" };
    await this.send(original && !this.#options.mender?.hasMended ? original : rewritten + rest);
  }

  /** Notes the end of a reply that passes as it is. `body` is the whole reply, if it was not a stream. */
  endVerbatim(body?: string): void {
    if (body !== undefined) this.#reader.readBody(parseObject(body) ?? {});
    this.#reader.flush();
    this.#options.content.end(this.#reader);
  }

  /** An error from the rewriter means that the upstream's reply was malformed. */
  rewrite(step: () => string): string {
    try {
      return step();
    } catch (error) {
      throw brokenReplyError(this.#model, errorMessage(error), this.#key);
    }
  }

  async #pass(events: SseEvent[]): Promise<void> {
    const { meter, content, onRead } = this.#options;
    const { rewriter } = this;
    const undecided = content.ending ? undefined : this.#undecided;
    let output = "";
    for (const { text, data, parsed } of events) {
      if (data) meter.readEvent(data, parsed);
      if (meter.reading.error !== undefined) break;
      if (undecided) undecided.original += text;
      output += rewriter ? this.rewrite(() => rewriter.readEvent(data, parsed, meter.reading)) : text;
      if (rewriter || this.#reader.done) continue;
      this.#reader.readEvent(data, parsed);
      if (this.#reader.done) this.endVerbatim();
    }
    onRead?.();
    if (!undecided) return this.send(output);
    undecided.rewritten += output;
    if (content.ending) await this.sendRest("");
    else if (undecided.original.length > MAX_UNDECIDED_CHARS) {
      this.#undecided = undefined;
      await this.send(undecided.rewritten);
    }
  }
}

/**
 * Meters a reply with status 200 and streams it to the agent, or returns its body if the agent asked for no stream.
 * Throws a `GatewayError` if the reply breaks off.
 */
export async function relayReply(
  model: string,
  reply: UpstreamReply,
  options: RelayOptions,
): Promise<string | undefined> {
  const { key } = reply;
  const { meter, request, content, mender } = options;
  const { reading } = meter;
  const relay = new ReplyRelay(model, key, options);
  let body: string | undefined;
  let cause = "the stream ended early";
  try {
    body = await relay.read(reply);
  } catch (error) {
    cause = errorMessage(error);
    // Only a connection that breaks after the reply's end does no harm.
    if (error instanceof GatewayError) throw error;
  }
  if (body !== undefined) meter.readBody(body);
  options.onRead?.();
  if (reading.error !== undefined || !reading.ended) {
    // An agent may be able to go on from what came before the error.
    if (mender && request.stream) await relay.sendRest(relay.rewriter?.abandon() ?? "");
    throw failedReplyError(model, reading, { streamed: body === undefined, key, fallback: cause });
  }
  const original = request.verbatim && !request.stream ? body : undefined;
  if (original !== undefined && !mender) {
    relay.endVerbatim(original);
    return redactKeyInReply(original, key);
  }
  if (body === undefined && !relay.rewriter) return undefined;

  const rewriter = relay.rewriter ?? request.createRewriter(content);
  const rest = relay.rewrite(() => rewriter.finish(reading, body === undefined ? undefined : parseObject(body)));
  if (!request.stream) return redactKeyInReply(mender?.hasMended ? rest : (original ?? rest), key);
  await relay.sendRest(rest);
  return undefined;
}

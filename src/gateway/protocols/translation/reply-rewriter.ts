import type { JsonObject } from "../../../util/json.js";
import { MIB } from "../../../util/units.js";
import type { UsageReading } from "../../budget/compute-charge.js";
import { TOKEN_ESTIMATE_RATIOS } from "../../budget/prompt-size.js";
import { type TokenCounts, totalInputTokens, ZERO_TOKEN_COUNTS } from "../../budget/tokens-and-cost.js";
import type { ToolCall } from "../neutral-form.js";
import type { Protocol, ReplyRewriteContext } from "../protocol-interface.js";
import { isToolCallSignature, type ReasoningBlock, type ReasoningLookup } from "../reasoning-block.js";
import type { ReplyEndingTracker } from "../reply-ending-tracker.js";
import type { ReplyEvent, ReplyEventMender, ReplyMeta, ReplyReader, ReplyWriter, StopReason } from "../reply-events.js";
import { parseToolArguments, toolArgumentsAsJson } from "../tool-arguments.js";
import type { ToolMapper } from "./tool-mapper.js";

const MAX_CHARS = 2 * MIB;
const ENTRY_CHARS = 100;

function sizeOf(reasoningBlocks: ReasoningBlock[]): number {
  return reasoningBlocks.reduce(
    (sum, { text, signature = "", data = "" }) => sum + text.length + signature.length + data.length,
    ENTRY_CHARS,
  );
}

/** The reasoning behind a run's latest tool calls, for clients that send back only a call's id. */
export class ReasoningCache {
  readonly #byCall = new Map<string, ReasoningBlock[]>();
  #chars = 0;

  /** Each entry is returned once per request, so that repeating an id cannot inflate the request. */
  createLookup(): ReasoningLookup {
    const given = new Set<string>();
    return (id): ReasoningBlock[] => {
      const reasoningBlocks = given.has(id) ? undefined : this.#byCall.get(id);
      if (reasoningBlocks) given.add(id);
      return reasoningBlocks ?? [];
    };
  }

  remember(callId: string, reasoningBlocks: ReasoningBlock[]): void {
    this.#forget(callId);
    if (reasoningBlocks.length === 0) return;
    this.#byCall.set(callId, reasoningBlocks);
    this.#chars += sizeOf(reasoningBlocks);
    for (const oldest of this.#byCall.keys()) {
      if (this.#chars <= MAX_CHARS) break;
      this.#forget(oldest);
    }
  }

  #forget(callId: string): void {
    const reasoningBlocks = this.#byCall.get(callId);
    if (reasoningBlocks) this.#chars -= sizeOf(reasoningBlocks);
    this.#byCall.delete(callId);
  }
}

/** Several times the stream of the longest reply that a model gives. It bounds what is held of one. */
const MAX_STREAM_CHARS = 128 * MIB;
const CLIENT_ID = /^[\w-]{1,64}$/;

interface ReplyRewriterOptions {
  client: Protocol;
  upstream: Protocol;
  stream: boolean;
  head: ReplyMeta;
  rewriteContext: Omit<ReplyRewriteContext, "wantsUsage">;
  inputEstimate: number;
  reasoningCache: ReasoningCache;
  /** Is told what the upstream sent, once it is mended and before any other repair. */
  content: ReplyEndingTracker;
  mender?: ReplyEventMender | undefined;
  /** Absent when the request was not translated. */
  toolMapper?: ToolMapper | undefined;
}

/** Rewrites one upstream reply for the client, and repairs its tool calls on the way. */
export class ReplyRewriter {
  readonly #options: ReplyRewriterOptions;
  readonly #reader: ReplyReader;
  readonly #writer: ReplyWriter | undefined;
  readonly #events: ReplyEvent[] = [];
  readonly #callIds = new Set<string>();
  /** The reasoning blocks since the last tool call. */
  readonly #reasoningBlocks: ReasoningBlock[] = [];
  /** A call that may prove to be cut short, and the calls after it, each with its signature. */
  readonly #pendingCalls: [ToolCall, ReasoningBlock | undefined][] = [];
  #signature: ReasoningBlock | undefined;
  #output = "";
  #readChars = 0;
  #started = false;
  #finished = false;

  constructor(options: ReplyRewriterOptions) {
    this.#options = options;
    const { mender } = options;
    const onRead = (event: ReplyEvent): void => (mender ? this.#onEvents(mender.add(event)) : this.#onEvent(event));
    this.#reader = options.upstream.createReader(onRead, options.rewriteContext.toolNames);
    this.#writer = options.stream ? options.client.createWriter(options.head) : undefined;
  }

  /** Gives what the client can be sent now. `reading` has this event in it. */
  readEvent(data: string, parsed: JsonObject | undefined, reading: UsageReading): string {
    if (this.#finished) return "";
    this.#readChars += data.length;
    if (this.#readChars > MAX_STREAM_CHARS) throw new Error("the reply is too large");
    this.#reader.readEvent(data, parsed);
    return this.#reader.done && this.#writer ? this.finish(reading) : this.#drain();
  }

  /** Gives the rest of a reply that came to its proper end. `body` is the whole reply, if it was not a stream. */
  finish(reading: UsageReading, body?: JsonObject): string {
    if (this.#finished) return "";
    this.#finished = true;
    if (body) this.#reader.readBody(body);
    this.#reader.flush();
    const { stop: read, reasoningTokens } = this.#reader;
    const { content, mender } = this.#options;
    this.#onEvents(mender?.end(read));
    content.end(this.#reader, mender?.failedCall);
    const given = read === "length" || read === "filter" ? read : "end";
    for (const [index, [call, signature]] of this.#pendingCalls.entries()) {
      const cutShort = given !== "end" && index === this.#pendingCalls.length - 1 && !this.#isWellFormed(call);
      if (!cutShort) this.#sendCall(call, signature);
    }
    // Clients decide by this whether to run tools, and many servers say `stop` after a tool call.
    const stop: StopReason = given === "end" && this.#callIds.size > 0 ? "calls" : given;
    const ending = { stop, usage: this.#usage(reading), reasoningTokens };
    const { client, head } = this.#options;
    if (!this.#writer) return JSON.stringify(client.writeBody(head, this.#events, ending));
    this.#start();
    return this.#drain() + this.#writer.end(ending);
  }

  /** Gives the text that was held back from a reply that broke off. */
  abandon(): string {
    this.#onEvents(this.#options.mender?.release());
    return this.#drain();
  }

  #onEvents(events: ReplyEvent[] = []): void {
    for (const event of events) this.#onEvent(event);
  }

  #onEvent(event: ReplyEvent): void {
    this.#options.content.add(event);
    if (event.type === "call") {
      const signature = this.#signature;
      this.#signature = undefined;
      if (this.#pendingCalls.length === 0 && this.#isWellFormed(event)) this.#sendCall(event, signature);
      else this.#pendingCalls.push([event, signature]);
    } else if (event.type === "reasoning_block" && isToolCallSignature(event)) this.#signature = event;
    else this.#send(event);
  }

  #isWellFormed({ name, kind, input }: ToolCall): boolean {
    return name !== "" && input !== "" && (kind === "freeform" || parseToolArguments(input) !== undefined);
  }

  #sendCall(given: ToolCall, signature: ReasoningBlock | undefined): void {
    const { rewriteContext, head, toolMapper, reasoningCache } = this.#options;
    if (!given.name) throw new Error("a tool call has no name");
    const valid = toolMapper ? CLIENT_ID.test(given.id) : given.id !== "";
    const usable = valid && !rewriteContext.callIds.has(given.id) && !this.#callIds.has(given.id);
    const id = usable ? given.id : `call_${head.id}_${this.#callIds.size}`;
    this.#callIds.add(id);
    const call = { ...(toolMapper?.restore(given) ?? given), id };
    // Broken arguments stay as they are, so that the client tells the model of its mistake.
    if (call.kind !== "freeform" && parseToolArguments(call.input)) call.input = toolArgumentsAsJson(call.input);
    if (signature) this.#send({ ...signature, place: id });
    reasoningCache.remember(id, this.#reasoningBlocks.splice(0));
    this.#send(call);
  }

  #send(event: ReplyEvent): void {
    if (event.type === "reasoning_block") this.#reasoningBlocks.push(event);
    if (!this.#writer) {
      this.#events.push(event);
      return;
    }
    this.#start();
    this.#output += this.#writer.write(event);
  }

  /** The stream starts only with its first content, so that an early error can still be sent as an HTTP status. */
  #start(): void {
    if (!this.#started) this.#output += this.#writer?.start();
    this.#started = true;
  }

  #drain(): string {
    const output = this.#output;
    this.#output = "";
    return output;
  }

  /** Clients track their context size by these counts, so an estimate is better than none. */
  #usage({ reported, outputBytes }: UsageReading): TokenCounts {
    const usage = { ...ZERO_TOKEN_COUNTS, ...reported };
    if (totalInputTokens(usage) > 0) return usage;
    const output_tokens = usage.output_tokens || Math.ceil(outputBytes / TOKEN_ESTIMATE_RATIOS.bytesPerToken);
    return { ...usage, input_tokens: this.#options.inputEstimate, output_tokens };
  }
}

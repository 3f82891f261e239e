import type { JsonObject } from "../../../util/json.js";
import { MIB } from "../../../util/units.js";
import { TYPICAL } from "../../budget/input-bound.js";
import { inputOf, NO_TOKENS, type Tokens } from "../../budget/ledger.js";
import { argumentsJson, parseArguments } from "../arguments.js";
import type { Call } from "../conversation.js";
import type { Expectations, Protocol, Reading } from "../protocol.js";
import type { ReplyEvent, ReplyHead, ReplyReader, StreamWriter } from "../reply.js";
import { isCallSignature, type Seal } from "../seal.js";
import type { SealMemory } from "./seal-memory.js";
import type { Toolbox } from "./toolbox.js";

/** Several times the stream of the longest reply that a model gives. It bounds what is held of one. */
const MAX_STREAM_CHARS = 128 * MIB;
const CLIENT_ID = /^[\w-]{1,64}$/;

export interface RecoderOptions {
  client: Protocol;
  upstream: Protocol;
  stream: boolean;
  head: ReplyHead;
  expects: Omit<Expectations, "wantsUsage">;
  inputEstimate: number;
  memory: SealMemory;
  /** Absent when the request was not translated. */
  toolbox?: Toolbox | undefined;
}

/** Rewrites one upstream reply for the client, and repairs its tool calls on the way. */
export class Recoder {
  readonly #options: RecoderOptions;
  readonly #reader: ReplyReader;
  readonly #writer: StreamWriter | undefined;
  readonly #events: ReplyEvent[] = [];
  readonly #callIds = new Set<string>();
  /** The seals since the last call. */
  readonly #seals: Seal[] = [];
  /** A call that may prove to be cut short, and the calls after it, each with its signature. */
  readonly #held: [Call, Seal | undefined][] = [];
  #signature: Seal | undefined;
  #output = "";
  #readChars = 0;
  #started = false;
  #finished = false;

  constructor(options: RecoderOptions) {
    this.#options = options;
    this.#reader = options.upstream.createReader((event) => this.#take(event), options.expects.toolNames);
    this.#writer = options.stream ? options.client.createWriter(options.head) : undefined;
  }

  /** Gives what the client can be sent now. `reading` has this event in it. */
  readEvent(data: string, parsed: JsonObject | undefined, reading: Reading): string {
    if (this.#finished) return "";
    this.#readChars += data.length;
    if (this.#readChars > MAX_STREAM_CHARS) throw new Error("the reply is too large");
    this.#reader.readEvent(data, parsed);
    return this.#reader.done && this.#writer ? this.finish(reading) : this.#drain();
  }

  readBody(body: JsonObject): void {
    this.#reader.readBody(body);
  }

  /** For a reply that came to its proper end: the rest of the stream, or the whole body. */
  finish(reading: Reading): string {
    if (this.#finished) return "";
    this.#finished = true;
    this.#reader.flush();
    const { stop: given, reasoningTokens } = this.#reader;
    for (const [index, [call, signature]] of this.#held.entries()) {
      const cutShort = given !== "end" && index === this.#held.length - 1 && !this.#isSound(call);
      if (!cutShort) this.#sendCall(call, signature);
    }
    // Clients go on by this, and many servers say `stop` after a call.
    const stop = given === "end" && this.#callIds.size > 0 ? "calls" : given;
    const ending = { stop, usage: this.#usageOf(reading), reasoningTokens };
    const { client, head } = this.#options;
    if (!this.#writer) return JSON.stringify(client.writeBody(head, this.#events, ending));
    this.#start();
    return this.#drain() + this.#writer.end(ending);
  }

  #take(event: ReplyEvent): void {
    if (event.type === "call") {
      const signature = this.#signature;
      this.#signature = undefined;
      if (this.#held.length === 0 && this.#isSound(event)) this.#sendCall(event, signature);
      else this.#held.push([event, signature]);
    } else if (event.type === "seal" && isCallSignature(event)) this.#signature = event;
    else this.#send(event);
  }

  #isSound({ name, kind, input }: Call): boolean {
    return name !== "" && input !== "" && (kind === "freeform" || parseArguments(input) !== undefined);
  }

  #sendCall(given: Call, signature: Seal | undefined): void {
    const { expects, head, toolbox, memory } = this.#options;
    if (!given.name) throw new Error("a tool call has no name");
    const valid = toolbox ? CLIENT_ID.test(given.id) : given.id !== "";
    const usable = valid && !expects.callIds.has(given.id) && !this.#callIds.has(given.id);
    const id = usable ? given.id : `call_${head.id}_${this.#callIds.size}`;
    this.#callIds.add(id);
    const call = { ...(toolbox?.restore(given) ?? given), id };
    // Broken arguments stay as they are, so that the client tells the model of its mistake.
    if (call.kind !== "freeform" && parseArguments(call.input)) call.input = argumentsJson(call.input);
    if (signature) this.#send({ ...signature, place: id });
    memory.remember(id, this.#seals.splice(0));
    this.#send(call);
  }

  #send(event: ReplyEvent): void {
    if (event.type === "seal") this.#seals.push(event);
    if (!this.#writer) {
      this.#events.push(event);
      return;
    }
    this.#start();
    this.#output += this.#writer.write(event);
  }

  /** Not before there is content, so that an early error can still be a status. */
  #start(): void {
    if (!this.#started) this.#output += this.#writer?.start();
    this.#started = true;
  }

  #drain(): string {
    const output = this.#output;
    this.#output = "";
    return output;
  }

  /** Clients track their context by these, so a likely count is better than none. */
  #usageOf({ reported, outputBytes }: Reading): Tokens {
    const usage = { ...NO_TOKENS, ...reported };
    if (inputOf(usage) > 0) return usage;
    const output_tokens = usage.output_tokens || Math.ceil(outputBytes / TYPICAL.bytesPerToken);
    return { ...usage, input_tokens: this.#options.inputEstimate, output_tokens };
  }
}

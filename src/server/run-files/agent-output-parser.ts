import { open } from "node:fs/promises";
import { type Agent, STDOUT_LIMIT_MULTIPLIER } from "../../agents/agent.js";
import { findAgentEventReader, findBuiltInAgent } from "../../agents/find-agent.js";
import type { Limits } from "../../config/schema.js";
import { errnoCode } from "../../util/errors.js";
import { type JsonObject, parseObject } from "../../util/json.js";
import { formatBytes, KIB } from "../../util/units.js";
import type { AgentJob, OutputParserState } from "../store/records.js";
import type { Store } from "../store/store.js";
import { JsonLineShortener } from "./json-line-shortener.js";

const CHUNK_BYTES = 64 * KIB;
const NEWLINE = 0x0a;
const OPEN_BRACE = 0x7b;

export const INITIAL_PARSER_STATE: OutputParserState = Object.freeze({ offset: 0, unparseableBytes: 0, reading: {} });

type StreamLimits = Pick<Limits, "event_line" | "event_stream" | "unparseable">;

/** Parses an agent's stdout into events, and enforces the output limits. It does no I/O itself. */
export class AgentOutputParser {
  readonly state: OutputParserState;
  /** Grows with each sign of progress: an event, or any output of an agent that has no events. */
  progress = 0;
  readonly #readEvent: Agent["readEvent"];
  readonly #isToolOutput: Agent["isToolOutput"];
  readonly #limits: StreamLimits;
  /** The size of the unfinished line. */
  #lineBytes = 0;
  #mayBeEvent = false;
  /** Holds that line while it is within `event_line`. It is reused, or a long line would be copied for every chunk. */
  #buffer: Buffer = Buffer.alloc(0);
  /** Holds it after that. */
  #shortener: JsonLineShortener | undefined;

  constructor(
    readEvent: Agent["readEvent"],
    limits: StreamLimits,
    state: OutputParserState,
    isToolOutput?: Agent["isToolOutput"],
  ) {
    this.#readEvent = readEvent;
    this.#isToolOutput = isToolOutput;
    this.#limits = limits;
    this.state = { ...state };
  }

  /** Where in the file the next chunk must come from. */
  get position(): number {
    return this.state.offset + this.#lineBytes;
  }

  /** The chunk is not kept, so its buffer may be used again. */
  feed(chunk: Buffer): void {
    if (this.#readEvent) this.#splitLines(chunk);
    else {
      this.state.offset += chunk.length;
      this.progress++;
    }
    this.#checkLimits();
  }

  /** Reads a last line that has no newline. */
  end(): void {
    if (this.#lineBytes > 0 && !this.state.breach) this.#endLine(0);
  }

  #splitLines(chunk: Buffer): void {
    for (let start = 0; start < chunk.length && !this.state.breach; ) {
      const end = chunk.indexOf(NEWLINE, start);
      this.#extendLine(chunk.subarray(start, end < 0 ? undefined : end));
      if (end < 0) return;
      this.#endLine(1);
      start = end + 1;
    }
  }

  #extendLine(bytes: Buffer): void {
    const { event_line: maxBytes } = this.#limits;
    const before = this.#lineBytes;
    this.#lineBytes += bytes.length;
    if (before === 0) this.#mayBeEvent = bytes[0] === OPEN_BRACE;
    if (!this.#mayBeEvent) {
      if (this.#lineBytes > maxBytes) this.#breach("event_line", maxBytes, "on one line that is no event");
      return;
    }
    if (this.#lineBytes <= maxBytes) {
      if (this.#lineBytes > this.#buffer.length) this.#buffer = Buffer.concat([this.#buffer], 2 * this.#lineBytes);
      bytes.copy(this.#buffer, before);
      return;
    }
    this.#shortener ??= new JsonLineShortener(maxBytes);
    if (before <= maxBytes) {
      this.#shortener.reset();
      this.#shortener.push(this.#buffer.subarray(0, before));
    }
    this.#shortener.push(bytes);
  }

  #parseLine(isLong: boolean): JsonObject | undefined {
    if (!this.#mayBeEvent) return undefined;
    return parseObject(isLong ? (this.#shortener?.text() ?? "") : this.#buffer.toString("utf8", 0, this.#lineBytes));
  }

  #endLine(newlineBytes: number): void {
    const { state } = this;
    const bytes = this.#lineBytes + newlineBytes;
    const isLong = this.#lineBytes > this.#limits.event_line;
    const event = this.#parseLine(isLong);
    const reading = event && this.#readEvent?.(state.reading, event);
    state.offset += bytes;
    this.#lineBytes = 0;
    if (reading) {
      // A report is of use without its end, but shortened JSON could pass for the whole answer.
      const isCut = isLong && reading.structured !== state.reading.structured;
      state.reading = isCut ? { ...reading, structured: "" } : reading;
      state.unparseableBytes = 0;
      if (this.#isToolOutput?.(event)) state.toolOutputBytes = (state.toolOutputBytes ?? 0) + bytes;
      this.progress++;
    } else state.unparseableBytes += bytes;
    this.#checkLimits();
  }

  #checkLimits(): void {
    const { offset, unparseableBytes, toolOutputBytes = 0 } = this.state;
    const { event_stream, unparseable } = this.#limits;
    if (unparseableBytes > unparseable) this.#breach("unparseable", unparseable, "in a row that is no event");
    // What the unfinished line counts towards is known only at its end.
    if (offset - toolOutputBytes > event_stream) this.#breach("event_stream", event_stream, "of output");
    if (this.position > event_stream * STDOUT_LIMIT_MULTIPLIER)
      this.#breach("event_stream", event_stream * STDOUT_LIMIT_MULTIPLIER, "of output, with that of its tools");
  }

  #breach(limit: keyof StreamLimits, bytes: number, what: string): void {
    this.state.breach ??= `The agent printed more than ${formatBytes(bytes)} ${what}; have it print less, or raise limits.${limit}.`;
  }
}

/** A parser for a run's stdout that continues from its stored state. */
export function resumeOutputParser(store: Store, limits: StreamLimits, run: string, job: AgentJob): AgentOutputParser {
  const state = store.parserStates.find(run) ?? INITIAL_PARSER_STATE;
  return new AgentOutputParser(findAgentEventReader(job), limits, state, findBuiltInAgent(job)?.isToolOutput);
}

/** Feeds the parser everything in the file beyond its position. */
export async function parseNewOutput(parser: AgentOutputParser, path: string): Promise<void> {
  const file = await open(path).catch((error) => {
    if (errnoCode(error) !== "ENOENT") throw error;
  });
  if (!file) return;
  try {
    const buffer = Buffer.allocUnsafe(CHUNK_BYTES);
    while (!parser.state.breach) {
      const { bytesRead } = await file.read(buffer, 0, buffer.length, parser.position);
      if (bytesRead === 0) break;
      parser.feed(buffer.subarray(0, bytesRead));
    }
  } finally {
    await file.close();
  }
}

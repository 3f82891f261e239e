import { open } from "node:fs/promises";
import type { Agent } from "../../agents/agent.js";
import { findAgentEventReader } from "../../agents/find-agent.js";
import type { Limits } from "../../config/schema.js";
import { errnoCode } from "../../util/errors.js";
import { parseObject } from "../../util/json.js";
import { formatBytes, KIB } from "../../util/units.js";
import type { AgentJob, OutputParserState } from "../store/records.js";
import type { Store } from "../store/store.js";

const CHUNK_BYTES = 64 * KIB;
const NEWLINE = 0x0a;
const OPEN_BRACE = 0x7b;

export const INITIAL_PARSER_STATE: OutputParserState = Object.freeze({ offset: 0, unparseableBytes: 0, reading: {} });

type StreamLimits = Pick<Limits, "event_line" | "event_stream" | "unparseable">;

/** Parses an agent's stdout into events, and enforces the three output limits. It does no I/O itself. */
export class AgentOutputParser {
  readonly state: OutputParserState;
  /** Grows with each sign of progress: an event, or any output of an agent that has no events. */
  progress = 0;
  readonly #readEvent: Agent["readEvent"];
  readonly #limits: StreamLimits;
  /**
   * The unfinished line, at the start of `#buffer`. The buffer is reused, or a long line would be copied for every
   * chunk.
   */
  #pending: Buffer = Buffer.alloc(0);
  #buffer: Buffer = Buffer.alloc(0);

  constructor(readEvent: Agent["readEvent"], limits: StreamLimits, state: OutputParserState) {
    this.#readEvent = readEvent;
    this.#limits = limits;
    this.state = { ...state };
  }

  /** Where in the file the next chunk must come from. */
  get position(): number {
    return this.state.offset + this.#pending.length;
  }

  /** The chunk is not kept, so its buffer may be used again. */
  feed(chunk: Buffer): void {
    if (this.#readEvent) this.#splitLines(chunk);
    else {
      this.state.offset += chunk.length;
      this.progress++;
    }
    if (this.position > this.#limits.event_stream) this.#breach("event_stream", "of output");
  }

  /** Reads a last line that has no newline. */
  end(): void {
    if (this.#pending.length > 0 && !this.state.breach) this.#splitLines(Buffer.of(NEWLINE));
  }

  #afterPending(chunk: Buffer): Buffer {
    const length = this.#pending.length + chunk.length;
    if (length > this.#buffer.length) this.#buffer = Buffer.concat([this.#pending], 2 * length);
    chunk.copy(this.#buffer, this.#pending.length);
    return this.#buffer.subarray(0, length);
  }

  #splitLines(chunk: Buffer): void {
    const data = this.#afterPending(chunk);
    let start = 0;
    for (let end = data.indexOf(NEWLINE); end >= 0 && !this.state.breach; end = data.indexOf(NEWLINE, start)) {
      this.#readLine(data, start, end);
      start = end + 1;
    }
    this.state.offset += start;
    this.#pending = data.copyWithin(0, start).subarray(0, data.length - start);
    if (!this.state.breach) this.#fitsInALine(this.#pending.length);
  }

  #readLine(data: Buffer, start: number, end: number): void {
    if (!this.#fitsInALine(end - start)) return;
    const event = data[start] === OPEN_BRACE ? parseObject(data.toString("utf8", start, end)) : undefined;
    const reading = event && this.#readEvent?.(this.state.reading, event);
    if (reading) {
      this.state.reading = reading;
      this.state.unparseableBytes = 0;
      this.progress++;
      return;
    }
    this.state.unparseableBytes += end - start + 1;
    if (this.state.unparseableBytes > this.#limits.unparseable)
      this.#breach("unparseable", "in a row that is no event");
  }

  #fitsInALine(bytes: number): boolean {
    if (bytes > this.#limits.event_line) this.#breach("event_line", "on one line");
    return bytes <= this.#limits.event_line;
  }

  #breach(limit: keyof StreamLimits, what: string): void {
    const size = formatBytes(this.#limits[limit]);
    this.state.breach ??= `The agent printed more than ${size} ${what}; have it print less, or raise limits.${limit}.`;
  }
}

/** A parser for a run's stdout that continues from its stored state. */
export function resumeOutputParser(store: Store, limits: StreamLimits, run: string, job: AgentJob): AgentOutputParser {
  const state = store.parserStates.find(run) ?? INITIAL_PARSER_STATE;
  return new AgentOutputParser(findAgentEventReader(job.agent), limits, state);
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

import type { IncomingHttpHeaders } from "node:http";
import type { Prompt } from "../budget/input-bound.js";
import type { Tokens } from "../budget/ledger.js";
import type { Fault } from "../fault.js";

/** A request rebuilt from allow-lists. It lacks only its output limit, which the budget decides. */
export interface ModelRequest {
  stream: boolean;
  /** What the agent asked for. */
  outputLimit: number;
  prompt: Prompt;
  /** The protocol's own headers; the bridge adds the key. */
  headers: Record<string, string>;
  /** How often each field, block or tool was left out. */
  removed: Record<string, number>;
  serialise(outputLimit: number): string;
  /** False if that limit takes a feature away, so that the model counts another prompt than the one asked for. */
  keepsPromptAt(outputLimit: number): boolean;
}

/** What has been seen of a reply so far. */
export interface Reading {
  /** The upstream's latest counts. */
  reported: Partial<Tokens>;
  /** The counts are the upstream's last word. */
  final: boolean;
  /** The reply reached its proper end. */
  ended: boolean;
  /** Size of the generated content, from which missing counts are estimated. */
  outputBytes: number;
  /** The message of an error that came after status 200. */
  error?: string;
}

/** Follows one reply: each stream event's data, or else the whole body. */
export interface UsageMeter {
  readonly reading: Reading;
  readEvent(data: string): void;
  readBody(text: string): void;
}

export interface ErrorReply {
  status: number;
  headers: Record<string, string>;
  body: string;
}

/** All that the gateway knows of one wire protocol. */
export interface Protocol {
  path: string;
  /** A route that is answered here, without the model. */
  count?: { path: string; answer(body: unknown): object };
  /** Throws an `invalid` fault for a request that cannot be rebuilt. */
  sanitise(body: unknown, headers: IncomingHttpHeaders, pinnedModel: string): ModelRequest;
  createMeter(): UsageMeter;
  errorReply(fault: Fault): ErrorReply;
  /** The same, for a stream that has begun. */
  errorEvent(fault: Fault): string;
  /** An event that clients ignore. */
  keepAlive: string;
}

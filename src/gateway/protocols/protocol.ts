import type { IncomingHttpHeaders } from "node:http";
import type { WireProtocol } from "../../contract/config/models.js";
import type { Prompt } from "../budget/input-bound.js";
import type { Tokens } from "../budget/ledger.js";
import type { Fault } from "../fault.js";
import type { Reply } from "./reply.js";

/** What building a request needs to know of the model that gets it. */
export interface Target {
  /** The name that every request is pinned to. */
  upstreamModel: string;
  contextWindow: number | undefined;
  /** The field in which its server takes a Chat request's output limit. */
  tokenParam: "max_tokens" | "max_completion_tokens";
}

/** A request rebuilt from allow-lists. It lacks only its output limit, which the budget decides. */
export interface ModelRequest {
  stream: boolean;
  /** What the agent asked for, or else a default. */
  outputLimit: number;
  prompt: Prompt;
  /** The protocol's own headers; the bridge adds the key. */
  headers: Record<string, string>;
  /** How often each field, block or tool was left out. */
  removed: Record<string, number>;
  serialise(outputLimit: number): string;
  /** False if that limit takes a feature away, so that the model counts another prompt than the one asked for. */
  keepsPromptAt(outputLimit: number): boolean;
  /** Whether a stream event's data is there only because the gateway asked for it. */
  isUnasked?: ((data: string) => boolean) | undefined;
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
  body: string;
}

/** All that the gateway knows of one wire protocol. */
export interface Protocol {
  name: WireProtocol;
  path: string;
  /** A route that is answered here, without the model. */
  count?: { path: string; answer(body: unknown): object };
  /** Throws an `invalid` fault for a request that cannot be rebuilt. */
  sanitise(body: unknown, headers: IncomingHttpHeaders, target: Target): ModelRequest;
  createMeter(): UsageMeter;
  writeBody(reply: Reply): object;
  writeStream(reply: Reply): string;
  errorReply(fault: Fault): ErrorReply;
  /** The same, for a stream that has begun. `lastData` is that of the last event sent, keep-alives aside. */
  errorEvent(fault: Fault, lastData: string | undefined): string;
  /** Something that clients ignore. */
  keepAlive: string;
}

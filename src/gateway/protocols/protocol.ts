import type { IncomingHttpHeaders } from "node:http";
import type { WireProtocol } from "../../config/models.js";
import type { JsonObject } from "../../util/json.js";
import type { Prompt } from "../budget/input-bound.js";
import type { Tokens } from "../budget/ledger.js";
import type { Fault } from "../fault.js";
import type { Removed } from "./allow-list.js";
import type { Conversation } from "./conversation.js";
import type { Emit, Ending, ReplyEvent, ReplyHead, ReplyReader, StreamWriter } from "./reply.js";
import type { Recall } from "./seal.js";

/** What building a request needs to know of the model that gets it. */
export interface Target {
  /** The name that every request is pinned to. */
  upstreamModel: string;
  contextWindow: number | undefined;
  /** False for a model that reads only text. */
  vision?: boolean | undefined;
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
  serialise(outputLimit: number): Buffer;
  /** False if that limit takes a feature away, so that the model counts another prompt than the one asked for. */
  keepsPromptAt(outputLimit: number): boolean;
  /** Present if replies are rewritten even for a client of the same protocol. */
  expects?: Expectations | undefined;
}

/** What rewriting a reply needs to know of its request. */
export interface Expectations {
  /** Those that the history has used up. */
  callIds: ReadonlySet<string>;
  toolNames: string[];
  wantsUsage: boolean;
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
  /** `parsed` spares it parsing the data again. */
  readEvent(data: string, parsed?: JsonObject): void;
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
  sanitise(body: unknown, headers: IncomingHttpHeaders, target: Target, recall?: Recall): ModelRequest;
  /** Rebuilds a request from the same allow-lists, and gives it in the neutral form. */
  readRequest(body: unknown, target: Target, removed: Removed): Conversation;
  /** Takes a conversation whose tools are all plain functions, and whose turns alternate and pair up. */
  writeRequest(conversation: Conversation, target: Target): JsonObject;
  /** The ids that its providers accept for a call. */
  callId: RegExp;
  /** For a translated request that names no output limit, where the protocol has no default. */
  usualOutputLimit?: number;
  createMeter(): UsageMeter;
  createReader(emit: Emit, toolNames: string[]): ReplyReader;
  createWriter(head: ReplyHead): StreamWriter;
  writeBody(head: ReplyHead, events: ReplyEvent[], ending: Ending): object;
  errorReply(fault: Fault): ErrorReply;
  /** The same, for a stream that has begun. `lastData` is that of the last event sent, keep-alives aside. */
  errorEvent(fault: Fault, lastData: string | undefined): string;
  /** Something that clients ignore. */
  keepAlive: string;
}

import type { IncomingHttpHeaders } from "node:http";
import type { ModelTraits } from "../../config/model-traits.js";
import type { WireProtocol } from "../../config/models.js";
import type { ProviderPreset } from "../../config/providers.js";
import type { JsonObject } from "../../util/json.js";
import type { UsageReading } from "../budget/compute-charge.js";
import type { PromptSize } from "../budget/prompt-size.js";
import type { GatewayError } from "../gateway-error.js";
import type { RequestRemovalCounts } from "./allow-list.js";
import type { NeutralRequest } from "./neutral-form.js";
import type { ReasoningLookup } from "./reasoning-block.js";
import type {
  ReplyEvent,
  ReplyEventListener,
  ReplyMeta,
  ReplyReader,
  ReplyStopAndUsage,
  ReplyWriter,
} from "./reply-events.js";

/** What building a request needs to know of the model that gets it. */
export interface TargetModel {
  /** The name that every request is pinned to. */
  upstreamModel: string;
  /** The model that an `upstreamModel` of the operator's own choosing stands for. */
  baseModel?: string | undefined;
  /** Those that the config states. They replace the ones that are known by the model's name. */
  traits?: ModelTraits | undefined;
  contextWindow: number | undefined;
  /** False for a model that reads only text. */
  vision?: boolean | undefined;
  /** Absent for a server that agentbox knows nothing about. */
  provider?: ProviderPreset | undefined;
  /** The field in which its server takes a Chat request's output limit. */
  tokenParam: "max_tokens" | "max_completion_tokens";
}

/** A request rebuilt from allow-lists. It lacks only its output limit, which the budget decides. */
export interface SanitisedRequest {
  stream: boolean;
  /** What the agent asked for, or else a default. */
  outputLimit: number;
  prompt: PromptSize;
  /** The protocol's own headers. The upstream adds the key. */
  headers: Record<string, string>;
  /** How often each field, block or tool was left out. */
  removed: Record<string, number>;
  /** False for a request with no tools or a forced one, such as for a title or a summary. */
  choosesTools: boolean;
  /** The agent forced a tool that the model could only be asked to call, so a reply may lack the call. */
  needsCall: boolean;
  /** Whether the model will reason, as far as the request and the model's name tell. */
  asksForReasoning: boolean;
  /** `reminder` is added to the conversation as a last message from the user, after `said` as the model's. */
  serialise(outputLimit: number, reminder?: string, said?: string): Buffer;
  /** False if that limit takes a feature away, so that the model counts another prompt than the one asked for. */
  keepsPromptAt?(outputLimit: number): boolean;
  /** Present if replies are rewritten even for a client of the same protocol. */
  rewriteContext?: ReplyRewriteContext | undefined;
}

/** What rewriting a reply needs to know of its request. */
export interface ReplyRewriteContext {
  /** The tool call ids that the history already uses. */
  callIds: ReadonlySet<string>;
  toolNames: string[];
  wantsUsage: boolean;
}

/** Follows one reply: each stream event's data, or else the whole body. */
export interface UsageMeter {
  readonly reading: UsageReading;
  /** Passing `parsed` avoids parsing the data again. */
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
  /** Rebuilds a request from the allow-lists. Throws a `GatewayError` if it is invalid. */
  sanitise(
    body: unknown,
    headers: IncomingHttpHeaders,
    target: TargetModel,
    findReasoning?: ReasoningLookup,
  ): SanitisedRequest;
  /** Filters a request by the same allow-lists, and converts it to a `NeutralRequest`. */
  readRequest(body: unknown, target: TargetModel, removed: RequestRemovalCounts): NeutralRequest;
  /** Takes a conversation whose tools are all plain functions, and whose turns alternate and pair up. */
  writeRequest(conversation: NeutralRequest, target: TargetModel): JsonObject;
  /** The ids that its providers accept for a call. */
  callId: RegExp;
  /** For a translated request that names no output limit, where the protocol has no default. */
  usualOutputLimit?: number;
  createMeter(): UsageMeter;
  createReader(emit: ReplyEventListener, toolNames: string[]): ReplyReader;
  createWriter(head: ReplyMeta): ReplyWriter;
  writeBody(head: ReplyMeta, events: ReplyEvent[], ending: ReplyStopAndUsage): object;
  errorReply(error: GatewayError): ErrorReply;
  /** The same, for a stream that has begun. `lastData` is that of the last event sent, keep-alives aside. */
  errorEvent(error: GatewayError, lastData: string | undefined): string;
  /** An event or comment that clients ignore, sent to keep a silent stream open. */
  keepAlive: string;
}

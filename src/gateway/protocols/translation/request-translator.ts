import type { IncomingHttpHeaders } from "node:http";
import type { WireProtocol } from "../../../config/models.js";
import { objectOrEmpty } from "../../../util/json.js";
import { RequestRemovalCounts } from "../allow-list.js";
import { fitOutputLimit } from "../fit-request-to-model.js";
import type { ToolOffer } from "../neutral-form.js";
import { defaultOutputLimit } from "../openai/sanitise-request.js";
import type { Protocol, ReplyRewriteContext, SanitisedRequest, TargetModel } from "../protocol-interface.js";
import type { ReplyEndingTracker } from "../reply-ending-tracker.js";
import { newReplyMeta, type ReplyEventMender } from "../reply-events.js";
import { getProtocol } from "../route-table.js";
import { checkToolArgumentsSize } from "../tool-arguments.js";
import { normaliseTurns } from "./normalise-turns.js";
import { ReasoningCache, ReplyRewriter } from "./reply-rewriter.js";
import { ToolMapper } from "./tool-mapper.js";
import { buildToolOffer, readToolOffer } from "./tool-offer.js";

/** A request in the upstream's protocol, with what is needed to translate its reply back. */
export interface TranslatedRequest extends SanitisedRequest {
  upstream: Protocol;
  /** A reply that is streamed just as the client asked needs no rewriting. */
  verbatim: boolean;
  offer: ToolOffer;
  createRewriter(content: ReplyEndingTracker, mender?: ReplyEventMender): ReplyRewriter;
}

const EMPTY_REWRITE_CONTEXT: ReplyRewriteContext = { callIds: new Set(), toolNames: [], wantsUsage: true };

/** Builds the upstream requests of one run, in a protocol that its model speaks. */
export class RequestTranslator {
  readonly #reasoningCache = new ReasoningCache();

  /** Uses the client's protocol if the upstream speaks it, and otherwise the first of `protocols`. */
  route(
    client: Protocol,
    body: unknown,
    headers: IncomingHttpHeaders,
    target: TargetModel & { protocols: WireProtocol[] },
  ): TranslatedRequest {
    const [preferred = client.name] = target.protocols;
    const upstream = target.protocols.includes(client.name) ? client : getProtocol(preferred);
    const { request, toolMapper, offer } =
      upstream === client
        ? {
            request: client.sanitise(body, headers, target, this.#reasoningCache.createLookup()),
            toolMapper: undefined,
            offer: readToolOffer(client.name, objectOrEmpty(body)),
          }
        : this.#translate(client, upstream, body, target);
    const { stream, prompt, rewriteContext = EMPTY_REWRITE_CONTEXT } = request;
    const createRewriter = (content: ReplyEndingTracker, mender?: ReplyEventMender): ReplyRewriter =>
      new ReplyRewriter({
        client,
        upstream,
        stream,
        rewriteContext,
        toolMapper,
        content,
        mender,
        head: newReplyMeta(target.upstreamModel, rewriteContext.wantsUsage),
        inputEstimate: prompt.estimate,
        reasoningCache: this.#reasoningCache,
      });
    const verbatim = request.rewriteContext === undefined;
    return Object.assign(request, fitOutputLimit(request, target), { upstream, verbatim, offer, createRewriter });
  }

  /** The request passes the allow-lists of both protocols, so translating cannot open a way round either. */
  #translate(
    client: Protocol,
    upstream: Protocol,
    body: unknown,
    target: TargetModel,
  ): { request: SanitisedRequest; toolMapper: ToolMapper; offer: ToolOffer } {
    const removed = new RequestRemovalCounts();
    const given = client.readRequest(body, target, removed);
    const calls = given.turns.flatMap(({ parts }) => parts.filter((part) => part.type === "call"));
    checkToolArgumentsSize(calls.map(({ input }) => input));
    const toolMapper = new ToolMapper(given.tools);
    const conversation = {
      ...given,
      system: given.system.filter((text) => /\S/.test(text)),
      turns: normaliseTurns(given.turns, { upstream, toolMapper, findReasoning: this.#reasoningCache.createLookup() }),
      tools: toolMapper.functions,
      toolChoice: toolMapper.flattenChoice(given.toolChoice),
    };
    const request = upstream.sanitise(upstream.writeRequest(conversation, target), {}, target);
    const counts = removed.toRecord();
    for (const [name, count] of Object.entries(request.removed)) counts[name] = (counts[name] ?? 0) + count;
    const usual = given.outputLimit === undefined ? upstream.usualOutputLimit : undefined;
    if (usual) request.outputLimit = defaultOutputLimit(usual, request.prompt, target);
    request.removed = counts;
    request.rewriteContext = {
      callIds: new Set(calls.map(({ id }) => id)),
      toolNames: conversation.tools.map(({ name }) => name),
      wantsUsage: given.wantsUsage,
    };
    const offer = buildToolOffer(toolMapper.offered, conversation.toolChoice, given.format?.schema);
    return { request, toolMapper, offer };
  }
}

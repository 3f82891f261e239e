import type { IncomingHttpHeaders } from "node:http";
import type { WireProtocol } from "../../../config/models.js";
import { Removed } from "../allow-list.js";
import { checkArguments } from "../arguments.js";
import { protocolNamed } from "../index.js";
import { defaultLimit } from "../openai/output-limit.js";
import type { Expectations, ModelRequest, Protocol, Target } from "../protocol.js";
import { newHead } from "../reply.js";
import { Recoder } from "./recoder.js";
import { SealMemory } from "./seal-memory.js";
import { Toolbox } from "./toolbox.js";
import { arrangeTurns } from "./turns.js";

/** A request in the upstream's protocol, and the way back for its reply. */
export interface RoutedRequest extends ModelRequest {
  upstream: Protocol;
  /** A reply that is streamed just as the client asked needs no rewriting. */
  verbatim: boolean;
  createRecoder(): Recoder;
}

const NO_EXPECTATIONS: Expectations = { callIds: new Set(), toolNames: [], wantsUsage: true };

/** Builds the upstream requests of one run, in a protocol that its model speaks. */
export class Translator {
  readonly #memory = new SealMemory();

  /** `protocols` are in the backend's order of preference. The client's own comes before them all. */
  route(
    client: Protocol,
    body: unknown,
    headers: IncomingHttpHeaders,
    target: Target & { protocols: WireProtocol[] },
  ): RoutedRequest {
    const [preferred = client.name] = target.protocols;
    const upstream = target.protocols.includes(client.name) ? client : protocolNamed(preferred);
    const { toolbox, ...request } =
      upstream === client
        ? { ...client.sanitise(body, headers, target, this.#memory.recaller()), toolbox: undefined }
        : this.#translate(client, upstream, body, target);
    const { stream, prompt, expects = NO_EXPECTATIONS } = request;
    const options = {
      client,
      upstream,
      stream,
      expects,
      toolbox,
      inputEstimate: prompt.estimate,
      memory: this.#memory,
    };
    const createRecoder = (): Recoder =>
      new Recoder({ ...options, head: newHead(target.upstreamModel, expects.wantsUsage) });
    return { ...request, upstream, verbatim: request.expects === undefined, createRecoder };
  }

  /** The request passes the allow-lists of both protocols, so translating cannot open a way round either. */
  #translate(client: Protocol, upstream: Protocol, body: unknown, target: Target): ModelRequest & { toolbox: Toolbox } {
    const removed = new Removed();
    const given = client.readRequest(body, target, removed);
    const calls = given.turns.flatMap(({ parts }) => parts.filter((part) => part.type === "call"));
    checkArguments(calls.map(({ input }) => input));
    const toolbox = new Toolbox(given.tools);
    const conversation = {
      ...given,
      system: given.system.filter((text) => /\S/.test(text)),
      turns: arrangeTurns(given.turns, { upstream, toolbox, recall: this.#memory.recaller() }),
      tools: toolbox.functions,
      toolChoice: toolbox.flattenChoice(given.toolChoice),
    };
    const request = upstream.sanitise(upstream.writeRequest(conversation, target), {}, target);
    const counts = removed.toRecord();
    for (const [name, count] of Object.entries(request.removed)) counts[name] = (counts[name] ?? 0) + count;
    const usual = given.outputLimit === undefined ? upstream.usualOutputLimit : undefined;
    return {
      ...request,
      outputLimit: usual ? defaultLimit(usual, request.prompt, target) : request.outputLimit,
      removed: counts,
      expects: {
        callIds: new Set(calls.map(({ id }) => id)),
        toolNames: conversation.tools.map(({ name }) => name),
        wantsUsage: given.wantsUsage,
      },
      toolbox,
    };
  }
}

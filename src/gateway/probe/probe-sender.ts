import { isRemoteModel, type ModelConfig, type WireProtocol } from "../../config/models.js";
import type { ReplyEnding } from "../../contract/internal/gateway-api.js";
import { type JsonObject, parseObject } from "../../util/json.js";
import { MIB } from "../../util/units.js";
import { computeReplyCharge, mayHaveHiddenReasoning, UNBILLED_USAGE } from "../budget/compute-charge.js";
import { usageWithCost } from "../budget/tokens-and-cost.js";
import { GatewayError } from "../gateway-error.js";
import { OutputLimitMeter } from "../protocols/output-limit-meter.js";
import { ReplyEndingTracker } from "../protocols/reply-ending-tracker.js";
import { getProtocol } from "../protocols/route-table.js";
import { RequestTranslator } from "../protocols/translation/request-translator.js";
import { relayReply } from "../runs/relay-reply.js";
import { ignoredOutputLimitError } from "../upstreams/errors.js";
import type { Upstream } from "../upstreams/upstream-interface.js";
import type { UpstreamRegistry } from "../upstreams/upstream-registry.js";
import type { ProbeAccount } from "./probe-account.js";

const MAX_STREAM_CHARS = 8 * MIB;

/** A request as an agent would send it to the gateway. */
export interface AgentRequest {
  protocol: WireProtocol;
  headers: Record<string, string>;
  body: JsonObject;
}

/** A request that got no whole reply, and what the model's server was sent. */
export interface FailedProbeRequest {
  error: GatewayError;
  /** Absent if the server did not answer. */
  status: number | undefined;
  /** The server's own message, without keys. Untrusted. */
  text: string;
  body: JsonObject;
  outputLimit: number;
  ignoredLimit: boolean;
}

/** A model as the config has it, or with changes that are being tried. */
export interface ProbeTarget {
  model: ModelConfig;
  upstream: Upstream;
  upstreams: UpstreamRegistry;
}

interface Reply {
  /** What the agent would read. */
  stream: string;
  ending: ReplyEnding | undefined;
  /** The output limit, if a budget or a cap lowered it. */
  loweredTo: number | undefined;
}

export type SendResult = Reply | { refusal: FailedProbeRequest };

/** The same upstream, which also tells of each body that it sends and the status that it gets. */
function watchSends(upstream: Upstream, onAnswer: (body: Buffer, status: number) => void): Upstream {
  const send: Upstream["send"] = async (call) => {
    const reply = await upstream.send(call);
    onAnswer(call.body, reply.status);
    return reply;
  };
  return { ...upstream, check: () => upstream.check(), send };
}

/**
 * Sends one conversation's requests through the sanitising, translation and metering that a task's go through. Unlike
 * a task's, each is sent once: a probe reports a busy server and does not wait for it.
 */
export class ProbeSender {
  readonly #translator = new RequestTranslator();
  readonly #account: ProbeAccount;
  readonly #target: ProbeTarget;

  constructor(account: ProbeAccount, target: ProbeTarget) {
    this.#account = account;
    this.#target = target;
  }

  /** Throws if the budget refuses the request, or `signal` fires. */
  async send(given: AgentRequest, signal: AbortSignal, maxOutput = Number.POSITIVE_INFINITY): Promise<SendResult> {
    const { model, upstream, upstreams } = this.#target;
    const request = this.#translator.route(getProtocol(given.protocol), given.body, given.headers, upstream);
    const output = Math.min(request.outputLimit, model.max_output_tokens ?? maxOutput, maxOutput);
    const { claim, charge } = await this.#account.reserve({ input: request.prompt.bound, output }, signal);
    const meter = new OutputLimitMeter(request.upstream.createMeter(), claim.output);
    const content = new ReplyEndingTracker();
    const settle = (billed: boolean, outcome: "ok" | "failed"): void => {
      const hidden = isRemoteModel(model) && mayHaveHiddenReasoning(meter.reading, request.asksForReasoning);
      const usage = billed ? computeReplyCharge(meter.reading, claim, request, hidden) : UNBILLED_USAGE;
      charge(usageWithCost(usage, model.price), outcome);
    };
    let [stream, sent] = ["", ""];
    let status: number | undefined;
    const sendEvents = async (events: string): Promise<void> => {
      stream += events;
      if (stream.length > MAX_STREAM_CHARS) throw new Error("the reply is too large");
    };
    const watched = watchSends(upstream, (body, answer) => {
      [sent, status] = [body.toString(), answer];
    });
    try {
      const body = request.serialise(claim.output);
      const sizes = { inputEstimate: request.prompt.estimate, outputLimit: claim.output };
      const call = { protocol: request.upstream, body, headers: request.headers, ...sizes, signal };
      const reply = await upstreams.sendOnce(watched, call, { retries: 0, unbilled: false, dropped: [] });
      await relayReply(upstream.name, reply, { meter, content, request, responder: { sendEvents } });
    } catch (thrown) {
      const isOurs = thrown instanceof GatewayError;
      const mayBeBilled = signal.aborted || meter.reading.outputBytes > 0 || (isOurs && thrown.details.billable);
      settle(Boolean(mayBeBilled) && (status ?? 200) === 200 && !(isOurs && thrown.details.refused), "failed");
      signal.throwIfAborted();
      if (!isOurs) throw thrown;
      const error = meter.exceeded ? ignoredOutputLimitError(upstream.name, claim.output) : thrown;
      const what = { body: parseObject(sent) ?? {}, outputLimit: claim.output, ignoredLimit: meter.exceeded };
      return { refusal: { error, status, text: error.details.problem?.detail ?? "", ...what } };
    }
    settle(true, "ok");
    return { stream, ending: content.ending, loweredTo: claim.output < output ? claim.output : undefined };
  }
}

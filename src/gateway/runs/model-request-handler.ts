import type { IncomingHttpHeaders } from "node:http";
import type { Logger } from "pino";
import { isFailureKind, toAgentboxError } from "../../contract/errors.js";
import { NO_USAGE, type Usage } from "../../contract/public/token-usage.js";
import { computeReplyCharge, UNBILLED_USAGE } from "../budget/compute-charge.js";
import { maxPromptTokens } from "../budget/limits.js";
import { PromptTokenBounds } from "../budget/prompt-size.js";
import { totalInputTokens, usageWithCost } from "../budget/tokens-and-cost.js";
import { GatewayError } from "../gateway-error.js";
import { OutputLimitMeter } from "../protocols/output-limit-meter.js";
import { RequestTranslator, type TranslatedRequest } from "../protocols/translation/request-translator.js";
import { ignoredOutputLimitError, tooManyRefusalsError } from "../upstreams/errors.js";
import type { SendAttemptStats } from "../upstreams/send-with-retries.js";
import type { UpstreamRegistry } from "../upstreams/upstream-registry.js";
import type { AgentResponder } from "./agent-responder.js";
import type { BudgetAccount, MeteredRun } from "./budget-account.js";
import type { RequestLogLine, ReservationRecord } from "./budget-journal.js";
import { relayReply } from "./relay-reply.js";

// The budget does not bound requests that cost nothing, and an agent could fill the disk with their records.
/** Past this many in a run, our own refusals go unrecorded. */
const MAX_REFUSAL_LINES = 1000;
/** Those that the upstream refuses must be journalled, so past this many none is sent. */
const MAX_UNBILLED = 1000;

export interface ModelSocketContext {
  run: MeteredRun;
  account: BudgetAccount;
  upstreams: UpstreamRegistry;
  log: Logger;
}

type Outcome = GatewayError | "ok" | "cancelled";

/** How far a request got. */
interface Progress extends SendAttemptStats {
  request?: TranslatedRequest;
  reservation?: ReservationRecord;
  usage: Usage;
}

/** Converts any error to one that the agent may see. Our messages can name host paths, so only the meter gets those. */
export function toGatewayError(thrown: unknown, log: Logger): GatewayError {
  if (thrown instanceof GatewayError) return thrown;
  const { code, message } = toAgentboxError(thrown);
  if (code === "internal") log.error({ err: thrown }, "model request failed");
  const kind = isFailureKind(code) ? code : "backend_unavailable";
  const problem = { kind, message } as const;
  return new GatewayError("unavailable", `The gateway cannot serve this request (${kind}).`, { problem });
}

function maxTurnsError(turns: number): GatewayError {
  const message = `The agent used all of its ${turns} turns; raise max_turns, or split the task.`;
  return new GatewayError("budget", message, { problem: { kind: "max_turns", message } });
}

/** Takes a run's model requests through their steps: sanitise, translate, reserve, send, relay, charge. */
export class ModelRequestHandler {
  readonly #context: ModelSocketContext;
  readonly #bounds = new PromptTokenBounds();
  readonly #translator = new RequestTranslator();
  /** Past the limit, each kind of problem still reaches the meter once. */
  readonly #lateKinds = new Set<string>();
  #refusals = 0;

  constructor(context: ModelSocketContext) {
    this.#context = context;
  }

  async serve(
    readJson: () => Promise<unknown>,
    headers: IncomingHttpHeaders,
    responder: AgentResponder,
  ): Promise<void> {
    const startedAt = Date.now();
    const progress: Progress = { usage: NO_USAGE, retries: 0, unbilled: false, dropped: [] };
    const { upstreams, run, log } = this.#context;
    try {
      const { protocol } = responder;
      const upstream = upstreams.get(run.grant.model);
      if (run.turns >= (run.grant.max_turns ?? Number.POSITIVE_INFINITY)) throw maxTurnsError(run.turns);
      if (run.unbilled >= MAX_UNBILLED) throw tooManyRefusalsError(upstream.name, run.meter.problem);
      // A local variable would keep the parsed body in memory until the reply ends.
      const request = await readJson().then((json) => this.#translator.route(protocol, json, headers, upstream));
      progress.request = request;
      run.meter.last_request_at = Date.now();
      run.meter.in_flight++;
      const body = await this.#generate(request, responder, progress).finally(() => run.meter.in_flight--);
      // The charge is recorded first, so that a reply that the agent received in full is metered even after a crash.
      this.#record(startedAt, progress, "ok", 200);
      if (body === undefined) responder.end();
      else responder.sendJson(body);
    } catch (error) {
      const ending = responder.signal.aborted ? "cancelled" : toGatewayError(error, log);
      if (ending !== "cancelled") responder.fail(ending);
      this.#record(startedAt, progress, ending, responder.status);
    }
  }

  /** Gives the reply's body, unless it was streamed. */
  async #generate(
    request: TranslatedRequest,
    responder: AgentResponder,
    progress: Progress,
  ): Promise<string | undefined> {
    const { run, account, upstreams } = this.#context;
    const { signal } = responder;
    const protocol = request.upstream;
    const upstream = upstreams.get(run.grant.model);
    const { price, max_output_tokens: cap = request.outputLimit } = upstreams.model(upstream.name);
    const tokensLeft = maxPromptTokens(account.budgetLimits(run.grant));
    const bound = this.#bounds.boundFor(request.prompt, tokensLeft, upstream.contextWindow);
    if (request.stream) responder.keepAlive();
    const wanted = { input: bound.tokens, output: Math.min(request.outputLimit, cap) };
    progress.reservation = await account.reserve(run.grant, wanted, signal);
    const { claim } = progress.reservation;
    const meter = new OutputLimitMeter(protocol.createMeter(), claim.output);
    signal.throwIfAborted();
    try {
      const inputEstimate = Math.min(request.prompt.estimate, claim.input);
      const { headers } = request;
      const outputLimit = claim.output;
      const call = { protocol, body: request.serialise(outputLimit), headers, inputEstimate, outputLimit, signal };
      const reply = await upstreams.send(upstream, call, progress);
      const body = await relayReply(upstream.name, reply, { meter, responder, request });
      progress.usage = usageWithCost(computeReplyCharge(meter.reading, claim, request), price);
      if (!progress.usage.estimated && request.keepsPromptAt?.(claim.output) !== false)
        bound.learn?.(totalInputTokens(progress.usage));
      return body;
    } catch (error) {
      const counted = meter.reading.outputBytes > 0 && meter.reading.reported.input_tokens !== undefined;
      const billable = signal.aborted || counted || (error instanceof GatewayError && error.details.billable);
      const used = billable && !progress.unbilled ? computeReplyCharge(meter.reading, claim, request) : UNBILLED_USAGE;
      progress.usage = usageWithCost(used, price);
      throw meter.exceeded ? ignoredOutputLimitError(upstream.name, claim.output) : error;
    }
  }

  #record(startedAt: number, progress: Progress, ending: Outcome, status: number | undefined): void {
    const { run, account } = this.#context;
    const { request, reservation, usage } = progress;
    const problem = ending instanceof GatewayError ? ending.details.problem : undefined;
    if (!reservation && ++this.#refusals > MAX_REFUSAL_LINES) {
      if (!problem || this.#lateKinds.has(problem.kind)) return;
      this.#lateKinds.add(problem.kind);
    }
    const granted = reservation?.claim.output;
    const removed = {
      ...request?.removed,
      ...Object.fromEntries(progress.dropped.map((path) => [`field:${path}`, 1])),
    };
    const line: RequestLogLine = {
      ts: new Date(startedAt).toISOString(),
      run: run.grant.run,
      model: run.grant.model,
      status,
      outcome: ending instanceof GatewayError ? (reservation ? "failed" : "refused") : ending,
      kind: problem?.kind,
      latency_ms: Date.now() - startedAt,
      ...usage,
      retries: progress.retries || undefined,
      output_limit: granted === request?.outputLimit ? undefined : granted,
      removed: Object.keys(removed).length > 0 ? removed : undefined,
    };
    account.recordCharge({ id: reservation?.id, line, problem });
  }
}

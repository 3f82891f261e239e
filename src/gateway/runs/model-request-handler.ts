import type { IncomingHttpHeaders } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import type { WireProtocol } from "../../config/models.js";
import { isFailureKind, stuckInLoopFailure, toAgentboxError } from "../../contract/errors.js";
import { GatewayError } from "../gateway-error.js";
import { RequestTranslator } from "../protocols/translation/request-translator.js";
import { LoopDetector } from "../replies/loop-detector.js";
import { MultiReplyStream } from "../replies/multi-reply-stream.js";
import { outageProblem, tooManyRefusalsError } from "../upstreams/errors.js";
import { DEFAULT_MODEL_RETRIES, type RetryLimits } from "../upstreams/send-with-retries.js";
import type { AgentResponder } from "./agent-responder.js";
import { AskAgainPolicy, lacksIntendedCall, retryReminderText } from "./ask-again.js";
import type { RequestLogLine } from "./budget-journal.js";
import {
  countMend,
  type ModelSocketContext,
  newRequestTryProgress,
  type ReplyBodyOrError,
  type RequestTryProgress,
} from "./metered-sender.js";
import { RetryingSender } from "./retrying-sender.js";

// The budget does not bound requests that cost nothing, and an agent could fill the disk with their records.
/** Past this many in a run, our own refusals go unrecorded. */
const MAX_REFUSAL_LINES = 1000;
/** Those that the upstream refuses must be journalled, so past this many none is sent. */
const MAX_UNBILLED = 1000;

/** `replaced` is for a reply that was not passed on, because it is asked for again. */
type Outcome = GatewayError | "ok" | "cancelled" | "replaced";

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
  const message = `The agent used all of its ${turns} turns; continue the task, which gives it as many again, or raise max_turns.`;
  return new GatewayError("budget", message, { problem: { kind: "max_turns", message } });
}

function stuckError(model: string): GatewayError {
  const problem = stuckInLoopFailure(model);
  return new GatewayError("budget", problem.message, { problem });
}

/** Takes a run's model requests through their steps: sanitise, translate, send, ask again if need be, record. */
export class ModelRequestHandler {
  readonly #context: ModelSocketContext;
  readonly #sender: RetryingSender;
  readonly #askAgain: AskAgainPolicy;
  readonly #retryDelayMs: number;
  readonly #translator = new RequestTranslator();
  readonly #loops = new LoopDetector();
  /** Past the limit, each kind of problem still reaches the meter once. */
  readonly #lateKinds = new Set<string>();
  #refusals = 0;

  constructor(context: ModelSocketContext, limits: RetryLimits) {
    this.#context = context;
    this.#sender = new RetryingSender(context, limits);
    this.#askAgain = new AskAgainPolicy(limits.model_retries ?? DEFAULT_MODEL_RETRIES);
    this.#retryDelayMs = limits.retry_delay;
  }

  async serve(
    readJson: () => Promise<unknown>,
    headers: IncomingHttpHeaders,
    responder: AgentResponder,
  ): Promise<void> {
    let progress = newRequestTryProgress();
    const { upstreams, run } = this.#context;
    try {
      const { protocol, signal } = responder;
      const upstream = upstreams.get(run.grant.model);
      if (run.meter.problem?.kind === "stuck") throw stuckError(run.grant.model);
      if (run.turns >= (run.grant.max_turns ?? Number.POSITIVE_INFINITY)) throw maxTurnsError(run.turns);
      if (run.unbilled >= MAX_UNBILLED) throw tooManyRefusalsError(upstream.name, run.meter.problem);
      const willGoOn = (): boolean => lacksIntendedCall(progress.content?.ending) && this.#askAgain.shouldAskToGoOn();
      const joined = run.grant.hold_replies ? undefined : new MultiReplyStream(protocol, willGoOn);
      // A local variable would keep the parsed body in memory until the reply ends.
      const request = await readJson().then((json) => {
        this.#checkForLoop(protocol.name, json, progress);
        return this.#translator.route(joined?.protocol ?? protocol, json, headers, upstream);
      });
      progress.request = request;
      run.meter.last_request_at = Date.now();
      if (request.stream) responder.keepAlive();
      run.meter.in_flight++;
      let reply: ReplyBodyOrError;
      try {
        reply = await this.#sender.send(request, responder, progress);
        for (let retries = 1; this.#shouldAskAgain(reply, progress, responder, joined); retries++) {
          const { ending, content } = progress;
          progress = await this.#nextTry(reply, progress, joined?.isOpen ?? false);
          if (ending === "broken") await sleep(this.#retryDelayMs * retries, undefined, { signal });
          // A request that needs a call already ends by asking for it.
          const reminder = request.needsCall ? undefined : retryReminderText(ending, retries, content?.failedCall);
          reply = await this.#sender.send(request, responder, progress, reminder);
        }
      } finally {
        run.meter.in_flight--;
      }
      await this.#deliver(reply, progress, responder);
    } catch (error) {
      this.#fail(error, progress, responder);
    }
  }

  /** Adds any warning to the body. Throws if the model has ignored one. */
  #checkForLoop(protocol: WireProtocol, body: unknown, progress: RequestTryProgress): void {
    const { meter, grant } = this.#context.run;
    const verdict = this.#loops.inspect(protocol, body);
    meter.repeating = verdict === "repeating" || undefined;
    if (verdict === "warn") countMend(progress, "loop_warning");
    if (verdict === "stuck") throw stuckError(grant.model);
  }

  #shouldAskAgain(
    reply: ReplyBodyOrError,
    { ending, stream }: RequestTryProgress,
    { signal }: AgentResponder,
    joined?: MultiReplyStream,
  ): boolean {
    if (lacksIntendedCall(ending) && joined?.isOpen) return true;
    const wouldRecur = "error" in reply && !(reply.error instanceof GatewayError && reply.error.details.retry);
    const replaceable = stream?.started === false && !signal.aborted && !wouldRecur;
    return this.#askAgain.shouldAskAgain(ending, replaceable, this.#context.run.grant);
  }

  /** Records a try that another follows. With `joined`, the agent gets its text, and the next reply after that. */
  async #nextTry(reply: ReplyBodyOrError, progress: RequestTryProgress, joined: boolean): Promise<RequestTryProgress> {
    const { request, ending, content, stream } = progress;
    const goesOn = lacksIntendedCall(ending) ? { said: content?.tail ?? "", joined } : undefined;
    if (joined) await stream?.release();
    else stream?.discard();
    if (goesOn) countMend(progress, "go_on");
    this.#record(progress, "error" in reply ? toGatewayError(reply.error, this.#context.log) : "replaced");
    return { ...newRequestTryProgress(request), goesOn };
  }

  async #deliver(reply: ReplyBodyOrError, progress: RequestTryProgress, responder: AgentResponder): Promise<void> {
    // What came before an error is passed on too, since an agent may be able to go on from it.
    await progress.stream?.release().catch((error) => {
      if (responder.signal.aborted) return;
      progress.ending = "broken";
      throw error;
    });
    if ("error" in reply) throw reply.error;
    // The charge is recorded first, so that a reply that the agent received in full is metered even after a crash.
    this.#record(progress, "ok", 200);
    if (reply.body === undefined) responder.end();
    else responder.sendJson(reply.body);
  }

  #fail(error: unknown, progress: RequestTryProgress, responder: AgentResponder): void {
    const outcome = responder.signal.aborted ? "cancelled" : toGatewayError(error, this.#context.log);
    if (outcome !== "cancelled") responder.fail(outcome);
    this.#record(progress, outcome, responder.status);
  }

  #record(progress: RequestTryProgress, outcome: Outcome, status?: number): void {
    const { run, account } = this.#context;
    const { startedAt, request, reservation, usage, ending, leftDuring } = progress;
    const unanswered = leftDuring && outageProblem(run.grant.model, leftDuring);
    const problem = outcome instanceof GatewayError ? outcome.details.problem : unanswered;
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
      outcome: outcome === "ok" || outcome === "cancelled" ? outcome : reservation ? "failed" : "refused",
      kind: outcome === "replaced" ? "incomplete_reply" : problem?.kind,
      ending,
      side: ending && !request?.choosesTools ? true : undefined,
      latency_ms: Date.now() - startedAt,
      waited_ms: progress.waitedMs || undefined,
      ...usage,
      retries: progress.retries || undefined,
      mends: progress.mends,
      output_limit: granted === request?.outputLimit ? undefined : granted,
      removed: Object.keys(removed).length > 0 ? removed : undefined,
    };
    account.recordCharge({ id: reservation?.id, line, problem });
  }
}

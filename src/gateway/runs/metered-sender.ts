import type { Logger } from "pino";
import { isRemoteModel, mendsReplies } from "../../config/models.js";
import type { Outage, ReplyEnding } from "../../contract/internal/gateway-api.js";
import { NO_USAGE } from "../../contract/public/add-usage.js";
import { type MendCounts, type MendKind, sumMends } from "../../contract/public/reply-mend-counts.js";
import type { Usage } from "../../contract/public/token-usage.js";
import { computeReplyCharge, mayHaveHiddenReasoning, UNBILLED_USAGE } from "../budget/compute-charge.js";
import { maxPromptTokens, tightestLimit } from "../budget/limits.js";
import { PromptTokenBounds, TOKEN_OVERHEAD } from "../budget/prompt-size.js";
import {
  MIN_OUTPUT_TOKENS,
  type TokenReservation,
  totalInputTokens,
  usageWithCost,
} from "../budget/tokens-and-cost.js";
import { GatewayError } from "../gateway-error.js";
import { OutputLimitMeter } from "../protocols/output-limit-meter.js";
import { ReplyEndingTracker } from "../protocols/reply-ending-tracker.js";
import type { TranslatedRequest } from "../protocols/translation/request-translator.js";
import { stopsEarly } from "../replies/early-stop.js";
import { type ModelHabits, ReplyMender } from "../replies/reply-mender.js";
import { ignoredOutputLimitError } from "../upstreams/errors.js";
import type { ModelHealth } from "../upstreams/model-health.js";
import { isFreeToRetry, type SendAttemptStats } from "../upstreams/send-with-retries.js";
import type { UpstreamRegistry } from "../upstreams/upstream-registry.js";
import type { AgentResponder } from "./agent-responder.js";
import { isNormalEnding } from "./ask-again.js";
import type { BudgetAccount, MeteredRun } from "./budget-account.js";
import type { ReservationRecord } from "./budget-journal.js";
import { HeldStream } from "./held-stream.js";
import { relayReply } from "./relay-reply.js";

/** How long an agent that reads replies live waits for a stream that has only opened, or only reasoned. */
const MAX_HOLD_MS = 2000;

export interface ModelSocketContext {
  run: MeteredRun;
  account: BudgetAccount;
  upstreams: UpstreamRegistry;
  /** Absent if the model's outages are not waited out. */
  health: ModelHealth | undefined;
  log: Logger;
}

/** How far one try at a request got. */
export interface RequestTryProgress extends SendAttemptStats {
  startedAt: number;
  request?: TranslatedRequest | undefined;
  reservation?: ReservationRecord | undefined;
  usage: Usage;
  /** Present once a reply has begun, even one that is not streamed. */
  stream?: HeldStream | undefined;
  content?: ReplyEndingTracker | undefined;
  ending?: ReplyEnding | undefined;
  /** Present if this try asks the model to go on. `joined` says that the agent has seen what the model `said`. */
  goesOn?: { said: string; joined: boolean } | undefined;
  /** What was mended in this try. Add to it with `countMend`. */
  mends?: MendCounts | undefined;
  /** How long it has waited for outages. */
  waitedMs?: number;
  /** The outage for which it was still waiting when the agent left. */
  leftDuring?: Outage | undefined;
}

export function newRequestTryProgress(request?: TranslatedRequest): RequestTryProgress {
  return { startedAt: Date.now(), request, usage: NO_USAGE, retries: 0, unbilled: false, dropped: [] };
}

export function countMend(progress: RequestTryProgress, kind: MendKind): void {
  progress.mends = sumMends(progress.mends, { [kind]: 1 });
}

function addedMessageTokens(text: string | undefined): number {
  return text ? Buffer.byteLength(text) + TOKEN_OVERHEAD.message : 0;
}

/** The reply's body unless it was streamed, or why there is no whole reply. */
export type ReplyBodyOrError = { body: string | undefined } | { error: unknown };

/** Makes one try at a run's request: reserves its cost, sends it, relays the reply and works out the charge. */
export class MeteredSender {
  readonly #context: ModelSocketContext;
  readonly #bounds = new PromptTokenBounds();
  /** Some models reason without being asked, which only their counts show. */
  #hasReasoned = false;
  readonly #habits: ModelHabits = { omitsOpeningTag: false };

  constructor(context: ModelSocketContext) {
    this.#context = context;
  }

  /** Throws if the budget refuses. `reminder` is added to the conversation. `onOutput` is called once the model writes. */
  async send(
    request: TranslatedRequest,
    responder: AgentResponder,
    progress: RequestTryProgress,
    { reminder, onOutput }: { reminder: string | undefined; onOutput(): void },
  ): Promise<ReplyBodyOrError> {
    const { run, account, upstreams } = this.#context;
    const { signal } = responder;
    const protocol = request.upstream;
    const upstream = upstreams.get(run.grant.model);
    const model = upstreams.model(upstream.name);
    const tokensLeft = maxPromptTokens(account.budgetLimits(run.grant));
    const bound = this.#bounds.boundFor(request.prompt, tokensLeft, upstream.contextWindow);
    const said = progress.goesOn?.said;
    const wanted = {
      input: bound.tokens + addedMessageTokens(said) + addedMessageTokens(reminder),
      output: Math.min(request.outputLimit, model.max_output_tokens ?? request.outputLimit),
    };
    progress.reservation = await account.reserve(run.grant, wanted, signal);
    const { claim } = progress.reservation;
    signal.throwIfAborted();
    let syncEnded: Promise<void> | undefined;
    const meter = new OutputLimitMeter(protocol.createMeter(), claim.output);
    const content = new ReplyEndingTracker(
      request.needsCall,
      mendsReplies(model) && request.choosesTools ? stopsEarly : undefined,
    );
    progress.content = content;
    const charge = (): Usage => {
      // A model that runs here sends all of its reasoning.
      const reasons = request.asksForReasoning || this.#hasReasoned;
      const hidden = isRemoteModel(model) && mayHaveHiddenReasoning(meter.reading, reasons);
      return usageWithCost(computeReplyCharge(meter.reading, claim, request, hidden), model.price);
    };
    try {
      const inputEstimate = Math.min(request.prompt.estimate, claim.input);
      const { headers } = request;
      const outputLimit = claim.output;
      const call = {
        protocol,
        body: request.serialise(outputLimit, reminder, said),
        headers,
        inputEstimate,
        outputLimit,
        signal,
      };
      const sending = upstreams.sendOnce(upstream, call, progress);
      // The disk works while the model does. The agent gets nothing until the reservation would survive a power cut.
      const durable = account.sync();
      syncEnded = durable.catch(() => {});
      const reply = await sending;
      const stream = this.#holdStream(responder, content, durable);
      stream.started = progress.goesOn?.joined ?? false;
      progress.stream = stream;
      const onRead = (): void => {
        const { error, outputBytes, hidesReasoning } = meter.reading;
        // The bytes of a refusal with status 200 do not show that the model works.
        if (error === undefined && (outputBytes > 0 || hidesReasoning)) onOutput();
      };
      const mender = mendsReplies(model) ? this.#createMender(request, progress) : undefined;
      const body = await relayReply(upstream.name, reply, {
        meter,
        content,
        request,
        responder: stream,
        mender,
        onRead,
      });
      progress.usage = charge();
      progress.ending = content.ending === "length" ? this.#lengthEnding(request, wanted, claim) : content.ending;
      this.#hasReasoned ||= content.reasoningTokens > 0;
      if (!progress.usage.estimated && !reminder && request.keepsPromptAt?.(claim.output) !== false)
        bound.learn?.(totalInputTokens(progress.usage));
      return { body };
    } catch (thrown) {
      const details = thrown instanceof GatewayError ? thrown.details : {};
      const refused = progress.unbilled || details.refused || isFreeToRetry(thrown);
      // The agent is told of a refusal in the same way whether it came as a status or in a stream.
      if (refused && !progress.stream?.started) {
        progress.stream?.discard();
        progress.stream = undefined;
      }
      const counted = meter.reading.outputBytes > 0 && meter.reading.reported.input_tokens !== undefined;
      const billed = (signal.aborted || counted || details.billable) && !refused;
      progress.usage = billed ? charge() : usageWithCost(UNBILLED_USAGE, model.price);
      if (billed && !signal.aborted) progress.ending = "broken";
      return { error: meter.exceeded ? ignoredOutputLimitError(upstream.name, claim.output) : thrown };
    } finally {
      await syncEnded;
    }
  }

  #createMender({ offer, stream }: TranslatedRequest, progress: RequestTryProgress): ReplyMender {
    const isLive = stream && !this.#context.run.grant.hold_replies;
    const count = (kind: MendKind): void => countMend(progress, kind);
    return new ReplyMender({ offer, isLive, habits: this.#habits, count });
  }

  #holdStream(responder: AgentResponder, content: ReplyEndingTracker, ready: Promise<void>): HeldStream {
    const live = !this.#context.run.grant.hold_replies;
    const mayStart = (): boolean => (content.ending ? isNormalEnding(content.ending) : live && content.hasOutput);
    return new HeldStream(responder, { ready, mayStart, maxHoldMs: live ? MAX_HOLD_MS : undefined });
  }

  /** Says whose output limit a reply reached. A request for just a few tokens is a probe, and is meant to reach it. */
  #lengthEnding(
    request: TranslatedRequest,
    wanted: TokenReservation,
    claim: TokenReservation,
  ): ReplyEnding | undefined {
    if (claim.output === wanted.output) return request.outputLimit > MIN_OUTPUT_TOKENS ? "length" : undefined;
    const { account, run } = this.#context;
    const tightest = tightestLimit(account.budgetLimits(run.grant), claim.input);
    return tightest?.ceiling ?? (tightest?.daily ? "daily_cap" : "budget");
  }
}

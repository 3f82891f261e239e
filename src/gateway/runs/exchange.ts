import type { IncomingHttpHeaders } from "node:http";
import type { Logger } from "pino";
import { isFailureKind, toAgentboxError } from "../../contract/errors.js";
import { NO_USAGE, type Usage } from "../../contract/public/token-usage.js";
import { promptRoom } from "../budget/ceilings.js";
import { chargeFor, UNBILLED } from "../budget/charge.js";
import { priced } from "../budget/cost.js";
import { InputBounds } from "../budget/input-bound.js";
import { inputOf } from "../budget/ledger.js";
import { LimitedMeter } from "../budget/overrun.js";
import { Fault } from "../fault.js";
import { type RoutedRequest, Translator } from "../protocols/translation/index.js";
import { gaveUpFault, ignoredLimitFault } from "../upstreams/faults.js";
import type { Bridge, Sending } from "../upstreams/index.js";
import type { Account } from "./account.js";
import type { RunState } from "./account-state.js";
import type { RequestLine, Reservation } from "./records.js";
import { relay } from "./relay.js";
import type { Responder } from "./responder.js";

// The budget does not bound requests that cost nothing, and an agent could fill the disk with their records.
/** Past this many in a run, our own refusals go unrecorded. */
const MAX_REFUSAL_LINES = 1000;
/** Those that the upstream refuses must be journalled, so past this many none is sent. */
const MAX_UNBILLED = 1000;

export interface RunContext {
  run: RunState;
  account: Account;
  bridge: Bridge;
  log: Logger;
}

/** How far a request got. */
interface Progress extends Sending {
  request?: RoutedRequest;
  reservation?: Reservation;
  usage: Usage;
}

/** Words anything thrown for the agent. Our own sentences name host paths, so those go to the meter alone. */
export function toFault(thrown: unknown, log: Logger): Fault {
  if (thrown instanceof Fault) return thrown;
  const { code, message } = toAgentboxError(thrown);
  if (code === "internal") log.error({ err: thrown }, "model request failed");
  const kind = isFailureKind(code) ? code : "backend_unavailable";
  return new Fault("unavailable", `The gateway cannot serve this request (${kind}).`, { problem: { kind, message } });
}

function turnsFault(turns: number): Fault {
  const message = `The agent used all of its ${turns} turns; raise max_turns, or split the task.`;
  return new Fault("budget", message, { problem: { kind: "max_turns", message } });
}

/** Takes a run's model requests through their steps: sanitise, translate, reserve, send, relay, settle. */
export class Exchanges {
  readonly #context: RunContext;
  readonly #bounds = new InputBounds();
  readonly #translator = new Translator();
  /** Past the limit, each kind of problem still reaches the meter once. */
  readonly #lateKinds = new Set<string>();
  #refusals = 0;

  constructor(context: RunContext) {
    this.#context = context;
  }

  async serve(readJson: () => Promise<unknown>, headers: IncomingHttpHeaders, responder: Responder): Promise<void> {
    const startedAt = Date.now();
    const progress: Progress = { usage: NO_USAGE, retries: 0, turnedAway: false, dropped: [] };
    const { bridge, run, log } = this.#context;
    try {
      const { protocol } = responder;
      const backend = bridge.backend(run.grant.model);
      if (run.turns >= (run.grant.max_turns ?? Number.POSITIVE_INFINITY)) throw turnsFault(run.turns);
      if (run.unbilled >= MAX_UNBILLED) throw gaveUpFault(backend.name, run.meter.problem);
      // Awaited here, the parsed body would be kept until the reply ends.
      const request = await readJson().then((json) => this.#translator.route(protocol, json, headers, backend));
      progress.request = request;
      run.meter.last_request_at = Date.now();
      run.meter.in_flight++;
      const body = await this.#generate(request, responder, progress).finally(() => run.meter.in_flight--);
      // Settled first: an agent that has its whole reply finds it on the meter, even after a crash.
      this.#record(startedAt, progress, "ok", 200);
      if (body === undefined) responder.end();
      else responder.sendJson(body);
    } catch (error) {
      const ending = responder.signal.aborted ? "cancelled" : toFault(error, log);
      if (ending !== "cancelled") responder.fail(ending);
      this.#record(startedAt, progress, ending, responder.status);
    }
  }

  /** Gives the reply's body, unless it was streamed. */
  async #generate(request: RoutedRequest, responder: Responder, progress: Progress): Promise<string | undefined> {
    const { run, account, bridge } = this.#context;
    const { signal } = responder;
    const protocol = request.upstream;
    const backend = bridge.backend(run.grant.model);
    const { price, max_output_tokens: cap = request.outputLimit } = bridge.model(backend.name);
    const bound = this.#bounds.of(request.prompt, promptRoom(account.ceilings(run.grant)), backend.contextWindow);
    if (request.stream) responder.keepAlive();
    const wanted = { input: bound.tokens, output: Math.min(request.outputLimit, cap) };
    progress.reservation = await account.reserve(run.grant, wanted, signal);
    const { claim } = progress.reservation;
    const meter = new LimitedMeter(protocol.createMeter(), claim.output);
    signal.throwIfAborted();
    try {
      const inputEstimate = Math.min(request.prompt.estimate, claim.input);
      const { headers } = request;
      const outputLimit = claim.output;
      const call = { protocol, body: request.serialise(outputLimit), headers, inputEstimate, outputLimit, signal };
      const body = await relay(backend.name, await bridge.send(backend, call, progress), {
        meter,
        responder,
        request,
      });
      progress.usage = priced(chargeFor(meter.reading, claim, request), price);
      if (!progress.usage.estimated && request.keepsPromptAt(claim.output)) bound.learn?.(inputOf(progress.usage));
      return body;
    } catch (error) {
      const counted = meter.reading.outputBytes > 0 && meter.reading.reported.input_tokens !== undefined;
      const billable = signal.aborted || counted || (error instanceof Fault && error.details.billable);
      const used = billable && !progress.turnedAway ? chargeFor(meter.reading, claim, request) : UNBILLED;
      progress.usage = priced(used, price);
      throw meter.exceeded ? ignoredLimitFault(backend.name, claim.output) : error;
    }
  }

  #record(startedAt: number, progress: Progress, ending: Fault | "ok" | "cancelled", status: number | undefined): void {
    const { run, account } = this.#context;
    const { request, reservation, usage } = progress;
    const problem = ending instanceof Fault ? ending.details.problem : undefined;
    if (!reservation && ++this.#refusals > MAX_REFUSAL_LINES) {
      if (!problem || this.#lateKinds.has(problem.kind)) return;
      this.#lateKinds.add(problem.kind);
    }
    const granted = reservation?.claim.output;
    const removed = {
      ...request?.removed,
      ...Object.fromEntries(progress.dropped.map((path) => [`field:${path}`, 1])),
    };
    const line: RequestLine = {
      ts: new Date(startedAt).toISOString(),
      run: run.grant.run,
      model: run.grant.model,
      status,
      outcome: ending instanceof Fault ? (reservation ? "failed" : "refused") : ending,
      kind: problem?.kind,
      latency_ms: Date.now() - startedAt,
      ...usage,
      retries: progress.retries || undefined,
      output_limit: granted === request?.outputLimit ? undefined : granted,
      removed: Object.keys(removed).length > 0 ? removed : undefined,
    };
    account.settle({ id: reservation?.id, line, problem });
  }
}

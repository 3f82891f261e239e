import { mkdirSync, rmSync } from "node:fs";
import type { Logger } from "pino";
import type { Config } from "../../config/schema.js";
import type { BatchCeilingName, RunUsageAndStatus } from "../../contract/internal/gateway-api.js";
import { addUsage, NO_USAGE } from "../../contract/public/add-usage.js";
import { sumMends } from "../../contract/public/reply-mend-counts.js";
import type { ServiceContext } from "../../service/start-service.js";
import { parseObject } from "../../util/json.js";
import { capUsageAtBudget, describeOverspend, fullReservationCharge } from "../budget/compute-charge.js";
import {
  type BudgetLimit,
  type DailyTotals,
  type DailyTotalsKey,
  decideReservation,
  describeBudgetRefusal,
  SpendingTally,
  utcDate,
} from "../budget/limits.js";
import {
  highestTokenRates,
  nanosToUsd,
  ratesForPrompt,
  reservationAmountAtRates,
  TOKEN_COUNTING_RATES,
  type TokenRates,
  type TokenReservation,
  type TokensAndCost,
  usdToNanos,
  ZERO_TOKEN_RATES,
} from "../budget/tokens-and-cost.js";
import { GatewayError } from "../gateway-error.js";
import type { BatchAccount, BatchLedger } from "./batch-ledger.js";
import {
  type ChargeRecord,
  type DailySpend,
  type JournalRecord,
  journalPath,
  journalRecordSchema,
  type ReservationRecord,
  type RunGrant,
} from "./budget-journal.js";
import type { DailyCapTracker } from "./daily-cap-tracker.js";
import { JsonLinesFile } from "./json-lines-file.js";
import { addToServingMeasurements } from "./serving-measurements.js";

export interface MeteredRun {
  grant: RunGrant;
  open: boolean;
  meter: RunUsageAndStatus;
  /** Requests that the model answered, or was answering when the agent left. */
  turns: number;
  /** Admitted requests that cost nothing, less one for each that did cost something. */
  unbilled: number;
  /** Whether a request has offered the model a choice of tools. Until then, every request is the conversation's. */
  choseTools?: boolean;
}

const FINAL_KINDS: (string | undefined)[] = ["budget_exhausted", "daily_cap", "stuck"];

function reservedAmount({ claim, rates = ZERO_TOKEN_RATES }: ReservationRecord): TokensAndCost {
  return {
    tokens: reservationAmountAtRates(claim, TOKEN_COUNTING_RATES),
    cost: reservationAmountAtRates(claim, rates),
  };
}

function noteEnding(run: MeteredRun, { ending, side, outcome }: ChargeRecord["line"]): void {
  // A gateway that was killed may have passed on the answer to those calls without recording it.
  if (outcome === "interrupted" && run.meter.last_reply === "calls") run.meter.last_reply = undefined;
  if (!ending || (side && run.choseTools)) return;
  run.choseTools = !side;
  run.meter.last_reply = ending;
}

/** What an invocation's journal adds up to. Live requests and recovery change it through the same records. */
class BudgetAccountState {
  budget: TokensAndCost = { tokens: 0, cost: Number.POSITIVE_INFINITY };
  readonly tally = new SpendingTally();
  lastId = 0;
  readonly runs = new Map<string, MeteredRun>();
  readonly inFlight = new Map<number, ReservationRecord>();
  /** Its share of the daily totals. */
  readonly spends: DailySpend[] = [];
  /** The batches that it spends from. */
  readonly batches = new Set<BatchAccount>();
  readonly #daily: DailyTotals;
  readonly #ledger: BatchLedger | undefined;

  constructor(daily: DailyTotals, ledger: BatchLedger | undefined) {
    this.#daily = daily;
    this.#ledger = ledger;
  }

  apply(record: JournalRecord): void {
    if (record.type === "open") this.#open(record.grant);
    else if (record.type === "reserve") this.#reserve(record);
    else if (record.type === "settle") this.#applyCharge(record);
    else if (record.type === "release") this.#release(record.id);
    else if (record.type === "join") this.#join(record.batch);
    else this.#close(record.run);
  }

  #open(grant: RunGrant): void {
    const run = this.runs.get(grant.run) ?? { turns: 0, meter: { usage: NO_USAGE, in_flight: 0 }, unbilled: 0 };
    this.runs.set(grant.run, Object.assign(run, { grant, open: true }));
    const cost = grant.max_cost_usd ? usdToNanos(grant.max_cost_usd) : Number.POSITIVE_INFINITY;
    this.budget = { tokens: grant.token_budget, cost };
    for (const { id } of grant.batches ?? []) this.#join(id);
  }

  /** What it has spent and reserved so far counts too. */
  #join(id: string): void {
    const batch = this.#ledger?.account(id);
    if (!batch || this.batches.has(batch)) return;
    this.batches.add(batch);
    batch.tally.add("spent", this.tally.spent);
    batch.tally.add("reserved", this.tally.reserved);
  }

  #close(id: string): void {
    const run = this.runs.get(id);
    if (run) run.open = false;
  }

  #reserve(reservation: ReservationRecord): void {
    this.lastId = reservation.id;
    this.inFlight.set(reservation.id, reservation);
    for (const tally of this.#talliesFor(reservation)) tally.add("reserved", reservedAmount(reservation));
  }

  #release(id: number): void {
    const reservation = this.inFlight.get(id);
    if (!reservation) return;
    this.inFlight.delete(id);
    for (const tally of this.#talliesFor(reservation)) tally.add("reserved", reservedAmount(reservation), -1);
  }

  #talliesFor(reservation: ReservationRecord): SpendingTally[] {
    const ofBatches = [...this.batches].map(({ tally }) => tally);
    return [this.tally, ...ofBatches, ...this.#daily.talliesFor(this.#dailyKey(reservation))];
  }

  #dailyKey({ run, at }: ReservationRecord): DailyTotalsKey {
    const { user = "", model = "" } = this.runs.get(run)?.grant ?? {};
    return { day: utcDate(at), user, model };
  }

  #updateTallies({ total_tokens, cost_usd, overrun }: ChargeRecord["line"], reservation?: ReservationRecord): void {
    const used = {
      tokens: total_tokens + (overrun?.tokens ?? 0),
      cost: usdToNanos(cost_usd) + usdToNanos(overrun?.cost_usd),
    };
    this.tally.add("spent", used);
    for (const { tally } of this.batches) tally.add("spent", used);
    if (!reservation) return;
    const key = this.#dailyKey(reservation);
    const daily = this.#daily.talliesFor(key);
    for (const tally of daily) tally.add("spent", used);
    const share = this.spends.find(({ day, model }) => day === key.day && model === key.model);
    if (share) Object.assign(share, { tokens: share.tokens + used.tokens, cost: share.cost + used.cost });
    else this.spends.push({ ...key, ...used });
  }

  #applyCharge({ id = 0, line, problem }: ChargeRecord): void {
    this.#updateTallies(line, this.inFlight.get(id));
    this.#release(id);
    const run = this.runs.get(line.run);
    if (!run) return;
    if (id > 0) run.unbilled = Math.max(0, run.unbilled + (line.total_tokens > 0 ? -1 : 1));
    if (line.outcome === "ok" || (line.outcome === "cancelled" && line.total_tokens > 0)) run.turns++;
    noteEnding(run, line);
    const { meter } = run;
    meter.usage = addUsage(meter.usage, line);
    meter.serving = addToServingMeasurements(meter.serving, line);
    if (line.mends) meter.mends = sumMends(meter.mends, line.mends);
    if (line.waited_ms) meter.waited_ms = (meter.waited_ms ?? 0) + line.waited_ms;
    meter.last_request_at = Math.max(meter.last_request_at ?? 0, Date.parse(line.ts) + (line.latency_ms ?? 0));
    if (!FINAL_KINDS.includes(meter.problem?.kind) && (problem || line.outcome === "ok")) meter.problem = problem;
  }
}

/** One invocation's budget, with the journal that carries it over a restart and the request log that mirrors it. */
export class BudgetAccount {
  readonly state: BudgetAccountState;
  readonly #invocation: string;
  readonly #config: Config;
  readonly #dailyUsage: DailyCapTracker;
  readonly #log: Logger;
  readonly #folder: string;
  readonly #journal: JsonLinesFile;
  readonly #requests: JsonLinesFile;
  /** Waiting requests, oldest first. Each tries to reserve, and returns false if it must go on waiting. */
  readonly #waiting = new Set<() => boolean>();
  readonly #rates = new Map<string, TokenRates | undefined>();

  constructor(
    invocation: string,
    { config, layout, log }: ServiceContext,
    dailyUsage: DailyCapTracker,
    batches?: BatchLedger,
  ) {
    this.state = new BudgetAccountState(dailyUsage.totals, batches);
    this.#invocation = invocation;
    this.#config = config;
    this.#dailyUsage = dailyUsage;
    this.#log = log.child({ invocation });
    this.#folder = layout.invocationDir(invocation);
    this.#journal = new JsonLinesFile(journalPath(layout, invocation));
    this.#requests = new JsonLinesFile(layout.invocationFile(invocation, "requests.jsonl"));
  }

  /** Replays the journal, completes the request log from it, and charges what was in flight in full. */
  recover(): void {
    let logged = this.#requests.recover().length;
    for (const text of this.#journal.recover()) {
      const { data: record } = journalRecordSchema.safeParse(parseObject(text));
      if (!record) {
        this.#log.warn({ file: this.#journal.path }, "skipped a damaged journal line");
        continue;
      }
      this.state.apply(record);
      if (record.type === "settle" && --logged < 0) this.#requests.queue(record.line);
    }
    for (const { id, run, at, claim, rates } of [...this.state.inFlight.values()]) {
      const model = this.state.runs.get(run)?.grant.model ?? "";
      const ts = new Date(at).toISOString();
      const cost = rates && { cost_usd: nanosToUsd(reservationAmountAtRates(claim, rates)) };
      const usage = { ...fullReservationCharge(claim), ...cost };
      this.recordCharge({ id, line: { ts, run, model, outcome: "interrupted", ...usage } });
    }
    this.#flush();
  }

  open(grant: RunGrant): MeteredRun {
    mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
    this.#journalThenApply({ type: "open", grant });
    return this.state.runs.get(grant.run) as MeteredRun;
  }

  /** Resolves once it would still spend from this batch after a power cut. */
  join(batch: string): Promise<void> {
    this.#journalThenApply({ type: "join", batch });
    return this.sync();
  }

  /** Fixes the model's price for this run, so that a config reload does not change it. */
  freezePrice({ run, model }: RunGrant): void {
    const price = this.#config.models[model]?.price;
    this.#rates.set(run, price && highestTokenRates(price));
  }

  async close(run: string): Promise<void> {
    if (this.state.runs.get(run)?.open) this.#applyThenJournal({ type: "close", run });
    else this.#flush();
    // The run must end even so. Its reservations are durable, and a power cut would only charge them in full.
    await this.sync().catch((err) => this.#log.warn({ err }, "cannot sync a journal"));
  }

  /** Resolves once all that has been journalled would survive a power cut. */
  sync(): Promise<void> {
    return this.#journal.sync();
  }

  budgetLimits(grant: RunGrant, now = Date.now()): BudgetLimit[] {
    const { budget, tally, batches } = this.state;
    const rates = this.#rates.get(grant.run);
    const own = [tally.limit("tokens", budget.tokens, TOKEN_COUNTING_RATES)];
    if (rates) own.push(tally.limit("cost", budget.cost, rates));
    const ofBatches = [...batches].flatMap((batch) => batch.budgetLimits(rates));
    return [...own, ...ofBatches, ...this.#dailyUsage.budgetLimits(grant.user, grant.model, now, rates)];
  }

  /** Resolves once the tokens are reserved and journalled. The reservation may allow less output than was wanted. */
  reserve(grant: RunGrant, wanted: TokenReservation, signal: AbortSignal): Promise<ReservationRecord> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const leave = (): void => {
        this.#waiting.delete(attempt);
        reject(signal.reason);
        // Deferred, because when a run is closed the requests behind this one are about to be aborted too.
        queueMicrotask(() => this.#serveWaiting());
      };
      const attempt = (): boolean => {
        const at = Date.now();
        const decision = decideReservation(this.budgetLimits(grant, at), wanted);
        if (decision.verdict === "wait") return false;
        signal.removeEventListener("abort", leave);
        try {
          if (decision.verdict === "refuse") {
            if (decision.by.ceiling) this.#noteReached(decision.by.ceiling);
            const problem = describeBudgetRefusal(decision.by, wanted);
            throw new GatewayError("budget", problem.message, { problem });
          }
          const { claim } = decision;
          const tiers = this.#rates.get(grant.run);
          const rates = tiers && ratesForPrompt(tiers, claim.input);
          const id = this.state.lastId + 1;
          resolve(this.#journalThenApply({ type: "reserve", id, run: grant.run, at, claim, rates }));
        } catch (error) {
          reject(error);
        }
        return true;
      };
      this.#waiting.add(attempt);
      this.#serveWaiting();
      if (this.#waiting.has(attempt)) signal.addEventListener("abort", leave, { once: true });
    });
  }

  recordCharge({ id, line: counted, problem }: Omit<ChargeRecord, "type">): void {
    const { budget, tally, batches, inFlight } = this.state;
    const own = { tokens: budget.tokens - tally.spent.tokens, cost: budget.cost - tally.spent.cost };
    const reservation = inFlight.get(id ?? 0);
    const shared = reservation
      ? [...batches].map((batch) => batch.roomFor(reservedAmount(reservation), reservation.rates))
      : [];
    const least = (unit: keyof TokensAndCost): number => Math.min(...[own, ...shared].map((room) => room[unit]));
    const remaining = { tokens: least("tokens"), cost: least("cost") };
    const { usage, overrun } = capUsageAtBudget(counted, remaining);
    const line = overrun ? { ...counted, ...usage, overrun } : counted;
    this.#requests.queue(line);
    const byBatch = { tokens: remaining.tokens < own.tokens, cost: remaining.cost < own.cost };
    const reported = overrun ? describeOverspend(line.model, overrun, byBatch) : problem;
    if (line.ending === "batch_token_budget" || line.ending === "batch_max_cost_usd") this.#noteReached(line.ending);
    this.#applyThenJournal({ type: "settle", id, line, problem: reported }, [this.#journal]);
    // The request log can be completed from the journal, so the reply's end does not wait for it.
    queueMicrotask(() => this.#flush());
    this.#dailyUsage.wakeWaiting();
  }

  release({ id }: ReservationRecord): void {
    this.#applyThenJournal({ type: "release", id });
    this.#dailyUsage.wakeWaiting();
  }

  /** Deletes the journal. Returns false if it must stay because its spending could not be saved to the day's and the batch's files. */
  async forget(): Promise<boolean> {
    try {
      await this.#dailyUsage.saveSpends(this.#invocation, this.state.spends);
      for (const batch of this.state.batches) await batch.saveSpend(this.#invocation, this.state.tally.spent);
    } catch (err) {
      this.#log.warn({ err }, "cannot drop a journal yet");
      return false;
    }
    rmSync(this.#journal.path, { force: true });
    this.#flush([this.#requests]);
    return true;
  }

  /** Of its batches, the one with the least left is the one that stopped it. */
  #noteReached(ceiling: BatchCeilingName): void {
    const batches = [...this.state.batches];
    const least = Math.min(...batches.map((batch) => batch.left(ceiling)));
    batches.find((batch) => batch.left(ceiling) === least)?.noteReached(ceiling);
  }

  readonly #serveWaiting = (): void => {
    for (const attempt of this.#waiting) {
      if (!attempt()) break;
      this.#waiting.delete(attempt);
    }
    if (this.#waiting.size > 0) this.#dailyUsage.waiting.add(this.#serveWaiting);
    else this.#dailyUsage.waiting.delete(this.#serveWaiting);
  };

  #journalThenApply<R extends JournalRecord>(record: R): R {
    this.#journal.append(record);
    this.state.apply(record);
    return record;
  }

  #applyThenJournal(record: JournalRecord, files?: JsonLinesFile[]): void {
    this.state.apply(record);
    this.#journal.queue(record);
    this.#flush(files);
  }

  /** The journal goes first, so that the request log is never ahead of it. */
  #flush(files = [this.#journal, this.#requests]): void {
    try {
      for (const file of files) file.flush();
    } catch (err) {
      this.#log.warn({ err }, "cannot record a model request yet");
    }
  }
}

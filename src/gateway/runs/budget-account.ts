import { mkdirSync, rmSync } from "node:fs";
import type { Logger } from "pino";
import type { Config } from "../../config/schema.js";
import type { ServiceContext } from "../../service/service.js";
import { parseObject } from "../../util/json.js";
import { highestTokenRates, nanosToUsd } from "../budget/cost.js";
import { amountAtRates, ONE_UNIT_PER_TOKEN, type ReservedTokens, type TokenRates } from "../budget/ledger.js";
import { type BudgetLimit, decideWithinLimits, describeBudgetRefusal } from "../budget/limits.js";
import { capUsageAtBudget, describeOverspend } from "../budget/overspend.js";
import { chargeFullReservation } from "../budget/request-charge.js";
import { GatewayError } from "../gateway-error.js";
import { BudgetAccountState, type MeteredRun } from "./budget-account-state.js";
import type { DailyUsage } from "./daily-usage.js";
import {
  type ChargeRecord,
  type JournalRecord,
  journalPath,
  journalRecordSchema,
  type ReservationRecord,
  type RunGrant,
} from "./journal-records.js";
import { JsonLinesFile } from "./json-lines-file.js";

/** One invocation's budget, with the journal that carries it over a restart and the request log that mirrors it. */
export class BudgetAccount {
  readonly state: BudgetAccountState;
  readonly #invocation: string;
  readonly #config: Config;
  readonly #dailyUsage: DailyUsage;
  readonly #log: Logger;
  readonly #folder: string;
  readonly #journal: JsonLinesFile;
  readonly #requests: JsonLinesFile;
  /**
   * Waiting requests, oldest first. Each function tries to reserve, and returns true if the request is done waiting.
   */
  readonly #waiting = new Set<() => boolean>();
  readonly #rates = new Map<string, TokenRates | undefined>();

  constructor(invocation: string, { config, layout, log }: ServiceContext, dailyUsage: DailyUsage) {
    this.state = new BudgetAccountState(dailyUsage.totals);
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
    for (const { id, run, at, claim, rates } of [...this.state.unsettled.values()]) {
      const model = this.state.runs.get(run)?.grant.model ?? "";
      const ts = new Date(at).toISOString();
      const cost = rates && { cost_usd: nanosToUsd(amountAtRates(claim, rates)) };
      this.recordCharge({
        id,
        line: { ts, run, model, outcome: "interrupted", ...chargeFullReservation(claim), ...cost },
      });
    }
    this.#flush();
  }

  open(grant: RunGrant): MeteredRun {
    mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
    this.#journalThenApply({ type: "open", grant });
    return this.state.runs.get(grant.run) as MeteredRun;
  }

  /** Fixes the model's price for this run, so that a config reload does not change it. */
  freezePrice({ run, model }: RunGrant): void {
    const price = this.#config.models[model]?.price;
    this.#rates.set(run, price && highestTokenRates(price));
  }

  close(run: string): void {
    if (this.state.runs.get(run)?.open) this.#applyThenJournal({ type: "close", run });
    else this.#flush();
  }

  budgetLimits(grant: RunGrant, now = Date.now()): BudgetLimit[] {
    const { ledger, costs } = this.state;
    const rates = this.#rates.get(grant.run);
    const own: BudgetLimit[] = [{ unit: "tokens", ledger, rates: ONE_UNIT_PER_TOKEN }];
    if (rates) own.push({ unit: "cost", ledger: costs, rates });
    return [...own, ...this.#dailyUsage.budgetLimits(grant.user, grant.model, now, rates)];
  }

  /** Resolves once the tokens are reserved and journalled. The reservation may allow less output than was wanted. */
  reserve(grant: RunGrant, wanted: ReservedTokens, signal: AbortSignal): Promise<ReservationRecord> {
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
        const decision = decideWithinLimits(this.budgetLimits(grant, at), wanted);
        if (decision.verdict === "wait") return false;
        signal.removeEventListener("abort", leave);
        try {
          if (decision.verdict === "refuse") {
            const problem = describeBudgetRefusal(decision.by, wanted);
            throw new GatewayError("budget", problem.message, { problem });
          }
          const reserved = { run: grant.run, at, claim: decision.claim, rates: this.#rates.get(grant.run) };
          resolve(this.#journalThenApply({ type: "reserve", id: this.state.lastId + 1, ...reserved }));
        } catch (error) {
          reject(error);
        }
        return true;
      };
      signal.addEventListener("abort", leave, { once: true });
      this.#waiting.add(attempt);
      this.#serveWaiting();
    });
  }

  recordCharge({ id, line: counted, problem }: Omit<ChargeRecord, "type">): void {
    const { ledger, costs } = this.state;
    const remaining = { tokens: ledger.budget - ledger.spent, cost: costs.budget - costs.spent };
    const { usage, overrun } = capUsageAtBudget(counted, remaining);
    const line = { ...counted, ...usage, overrun };
    this.#requests.queue(line);
    this.#applyThenJournal({
      type: "settle",
      id,
      line,
      problem: overrun ? describeOverspend(line.model, overrun) : problem,
    });
    for (const wake of [...this.#dailyUsage.waiting]) wake();
  }

  /** Deletes the journal. Returns false if it must stay because its spending could not be saved to the daily file. */
  forget(): boolean {
    try {
      this.#dailyUsage.saveSpends(this.#invocation, this.state.spends);
    } catch (err) {
      this.#log.warn({ err }, "cannot drop a journal yet");
      return false;
    }
    rmSync(this.#journal.path, { force: true });
    this.#flush([this.#requests]);
    return true;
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

  #applyThenJournal(record: JournalRecord): void {
    this.state.apply(record);
    this.#journal.queue(record);
    this.#flush();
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

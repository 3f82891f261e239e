import { mkdirSync, rmSync } from "node:fs";
import type { Logger } from "pino";
import type { Config } from "../../config/schema.js";
import type { ServiceContext } from "../../service/service.js";
import { parseObject } from "../../util/json.js";
import { admit, type Ceiling, refusalBy } from "../budget/ceilings.js";
import { chargeInFull } from "../budget/charge.js";
import { highestRates, toUsd } from "../budget/cost.js";
import { amountOf, type Claim, PER_TOKEN, type Rates } from "../budget/ledger.js";
import { overrunProblem, withinBudget } from "../budget/overrun.js";
import { Fault } from "../fault.js";
import { AccountState, type RunState } from "./account-state.js";
import type { DayBook } from "./day-book.js";
import { LineFile } from "./line-file.js";
import {
  type Grant,
  type JournalRecord,
  journalPath,
  type Reservation,
  recordSchema,
  type Settlement,
} from "./records.js";

/** One invocation's budget, with the journal that carries it over a restart and the request log that mirrors it. */
export class Account {
  readonly state: AccountState;
  readonly #invocation: string;
  readonly #config: Config;
  readonly #days: DayBook;
  readonly #log: Logger;
  readonly #folder: string;
  readonly #journal: LineFile;
  readonly #requests: LineFile;
  /** Requests in their order of arrival. Each says whether it has had its answer. */
  readonly #waiting = new Set<() => boolean>();
  readonly #rates = new Map<string, Rates | undefined>();

  constructor(invocation: string, { config, layout, log }: ServiceContext, days: DayBook) {
    this.state = new AccountState(days.totals);
    this.#invocation = invocation;
    this.#config = config;
    this.#days = days;
    this.#log = log.child({ invocation });
    this.#folder = layout.invocationDir(invocation);
    this.#journal = new LineFile(journalPath(layout, invocation));
    this.#requests = new LineFile(layout.invocationFile(invocation, "requests.jsonl"));
  }

  /** Replays the journal, completes the request log from it, and charges what was in flight in full. */
  recover(): void {
    let logged = this.#requests.recover().length;
    for (const text of this.#journal.recover()) {
      const { data: record } = recordSchema.safeParse(parseObject(text));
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
      const cost = rates && { cost_usd: toUsd(amountOf(claim, rates)) };
      this.settle({ id, line: { ts, run, model, outcome: "interrupted", ...chargeInFull(claim), ...cost } });
    }
    this.#flush();
  }

  open(grant: Grant): RunState {
    mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
    this.#recordAhead({ type: "open", grant });
    return this.state.runs.get(grant.run) as RunState;
  }

  /** Holds a run to its model's price of now, as its bridge holds it to the model. */
  pinPrice({ run, model }: Grant): void {
    const price = this.#config.models[model]?.price;
    this.#rates.set(run, price && highestRates(price));
  }

  close(run: string): void {
    if (this.state.runs.get(run)?.open) this.#recordAfter({ type: "close", run });
    else this.#flush();
  }

  /** All that a request of this run must fit under. */
  ceilings(grant: Grant, now = Date.now()): Ceiling[] {
    const { ledger, costs } = this.state;
    const rates = this.#rates.get(grant.run);
    const own: Ceiling[] = [{ unit: "tokens", ledger, rates: PER_TOKEN }];
    if (rates) own.push({ unit: "cost", ledger: costs, rates });
    return [...own, ...this.#days.ceilings(grant.user, grant.model, now, rates)];
  }

  /** Resolves once the claim, perhaps with less output, is held and journalled. */
  reserve(grant: Grant, wanted: Claim, signal: AbortSignal): Promise<Reservation> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const leave = (): void => {
        this.#waiting.delete(attempt);
        reject(signal.reason);
        // Not at once: when a run is closed, those behind are about to leave as well.
        queueMicrotask(() => this.#admit());
      };
      const attempt = (): boolean => {
        const at = Date.now();
        const decision = admit(this.ceilings(grant, at), wanted);
        if (decision.verdict === "wait") return false;
        signal.removeEventListener("abort", leave);
        try {
          if (decision.verdict === "refuse") {
            const problem = refusalBy(decision.by, wanted);
            throw new Fault("budget", problem.message, { problem });
          }
          const held = { run: grant.run, at, claim: decision.claim, rates: this.#rates.get(grant.run) };
          resolve(this.#recordAhead({ type: "reserve", id: this.state.lastId + 1, ...held }));
        } catch (error) {
          reject(error);
        }
        return true;
      };
      signal.addEventListener("abort", leave, { once: true });
      this.#waiting.add(attempt);
      this.#admit();
    });
  }

  settle({ id, line: counted, problem }: Omit<Settlement, "type">): void {
    const { ledger, costs } = this.state;
    const room = { tokens: ledger.budget - ledger.spent, cost: costs.budget - costs.spent };
    const { usage, overrun } = withinBudget(counted, room);
    const line = { ...counted, ...usage, overrun };
    this.#requests.queue(line);
    this.#recordAfter({ type: "settle", id, line, problem: overrun ? overrunProblem(line.model, overrun) : problem });
    for (const wake of [...this.#days.waiting]) wake();
  }

  /** False if the journal must stay for now, since the daily totals rest on it. */
  forget(): boolean {
    try {
      this.#days.carryOver(this.#invocation, this.state.spends);
    } catch (err) {
      this.#log.warn({ err }, "cannot drop a journal yet");
      return false;
    }
    rmSync(this.#journal.path, { force: true });
    this.#flush([this.#requests]);
    return true;
  }

  readonly #admit = (): void => {
    for (const attempt of this.#waiting) {
      if (!attempt()) break;
      this.#waiting.delete(attempt);
    }
    if (this.#waiting.size > 0) this.#days.waiting.add(this.#admit);
    else this.#days.waiting.delete(this.#admit);
  };

  #recordAhead<R extends JournalRecord>(record: R): R {
    this.#journal.append(record);
    this.state.apply(record);
    return record;
  }

  #recordAfter(record: JournalRecord): void {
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

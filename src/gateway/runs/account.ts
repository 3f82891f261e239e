import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { Logger } from "pino";
import type { ServiceContext } from "../../shared/service.js";
import { chargeInFull } from "../budget/charge.js";
import { type Claim, decide, type Ledger } from "../budget/ledger.js";
import { Fault } from "../fault.js";
import { parseObject } from "../protocols/json.js";
import { AccountState, type RunState } from "./account-state.js";
import { LineFile } from "./line-file.js";
import { type Grant, type JournalRecord, type Reservation, recordSchema, type Settlement } from "./records.js";

export const JOURNAL_SUFFIX = ".jsonl";

function budgetFault({ budget, spent }: Ledger, claim: Claim): Fault {
  const [all, used, needed] = [budget, spent, claim.input].map((tokens) => tokens.toLocaleString("en-US"));
  const message = `The budget of ${all} tokens cannot cover another request (${used} are used, and its prompt may take ${needed}); raise token_budget or split the task.`;
  return new Fault("budget", message, { problem: { kind: "budget_exhausted", message } });
}

/** One invocation's budget, with the journal that carries it over a restart and the request log that mirrors it. */
export class Account {
  readonly state = new AccountState();
  readonly #log: Logger;
  readonly #folder: string;
  readonly #journal: LineFile;
  readonly #requests: LineFile;
  /** Requests in their order of arrival. Each says whether it has had its answer. */
  readonly #waiting = new Set<() => boolean>();

  constructor(invocation: string, { layout, log }: ServiceContext) {
    this.#log = log;
    this.#folder = layout.invocationDir(invocation);
    this.#journal = new LineFile(join(layout.privateDir("gateway"), invocation + JOURNAL_SUFFIX));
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
    for (const { id, run, at, claim } of [...this.state.unsettled.values()]) {
      const model = this.state.runs.get(run)?.grant.model ?? "";
      const ts = new Date(at).toISOString();
      this.settle({ id, line: { ts, run, model, outcome: "interrupted", ...chargeInFull(claim) } });
    }
    this.#flush();
  }

  open(grant: Grant): RunState {
    mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
    this.#recordAhead({ type: "open", grant });
    return this.state.runs.get(grant.run) as RunState;
  }

  close(run: string): void {
    if (this.state.runs.get(run)?.open) this.#recordAfter({ type: "close", run });
    else this.#flush();
  }

  /** Resolves once the claim, perhaps with less output, is held and journalled. */
  reserve(run: string, wanted: Claim, signal: AbortSignal): Promise<Reservation> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const leave = (): void => {
        this.#waiting.delete(attempt);
        reject(signal.reason);
        // Not at once: when a run is closed, those behind are about to leave as well.
        queueMicrotask(() => this.#admit());
      };
      const attempt = (): boolean => {
        const decision = decide(this.state.ledger, wanted);
        if (decision.verdict === "wait") return false;
        signal.removeEventListener("abort", leave);
        try {
          if (decision.verdict !== "grant") throw budgetFault(this.state.ledger, wanted);
          const id = this.state.lastId + 1;
          resolve(this.#recordAhead({ type: "reserve", id, run, at: Date.now(), claim: decision.claim }));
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

  settle(settlement: Omit<Settlement, "type">): void {
    this.#requests.queue(settlement.line);
    this.#recordAfter({ type: "settle", ...settlement });
    this.#admit();
  }

  forget(): void {
    rmSync(this.#journal.path, { force: true });
    this.#flush([this.#requests]);
  }

  #admit(): void {
    for (const attempt of this.#waiting) {
      if (!attempt()) return;
      this.#waiting.delete(attempt);
    }
  }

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

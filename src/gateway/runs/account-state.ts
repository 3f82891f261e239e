import type { Meter } from "../../contract/gateway-api.js";
import { addUsage, NO_USAGE } from "../../contract/usage.js";
import { type Ledger, reserve, settle } from "../budget/ledger.js";
import type { Grant, JournalRecord, Reservation, Settlement } from "./records.js";

export interface RunState {
  grant: Grant;
  open: boolean;
  meter: Meter;
  /** Requests that the model answered, or was answering when the agent left. */
  turns: number;
  /** Admitted requests that cost nothing, less one for each that did cost something. */
  unbilled: number;
}

/** What an invocation's journal adds up to. Live requests and recovery change it through the same records. */
export class AccountState {
  ledger: Ledger = { budget: 0, spent: 0, reserved: 0 };
  lastId = 0;
  readonly runs = new Map<string, RunState>();
  readonly unsettled = new Map<number, Reservation>();

  apply(record: JournalRecord): void {
    if (record.type === "open") this.#open(record.grant);
    else if (record.type === "reserve") this.#reserve(record);
    else if (record.type === "settle") this.#settle(record);
    else this.#close(record.run);
  }

  #open(grant: Grant): void {
    const run = this.runs.get(grant.run) ?? { turns: 0, meter: { usage: NO_USAGE, in_flight: 0 }, unbilled: 0 };
    this.runs.set(grant.run, Object.assign(run, { grant, open: true }));
    this.ledger = { ...this.ledger, budget: grant.token_budget };
  }

  #close(id: string): void {
    const run = this.runs.get(id);
    if (run) run.open = false;
  }

  #reserve(reservation: Reservation): void {
    this.lastId = reservation.id;
    this.unsettled.set(reservation.id, reservation);
    this.ledger = reserve(this.ledger, reservation.claim);
  }

  #settle({ id = 0, line, problem }: Settlement): void {
    this.ledger = settle(this.ledger, this.unsettled.get(id)?.claim ?? { input: 0, output: 0 }, line.total_tokens);
    this.unsettled.delete(id);
    const run = this.runs.get(line.run);
    if (!run) return;
    if (id > 0) run.unbilled = Math.max(0, run.unbilled + (line.total_tokens > 0 ? -1 : 1));
    const { meter } = run;
    meter.usage = addUsage(meter.usage, line);
    meter.last_request_at = Math.max(meter.last_request_at ?? 0, Date.parse(line.ts) + (line.latency_ms ?? 0));
    if (meter.problem?.kind !== "budget_exhausted" && (problem || line.outcome === "ok")) meter.problem = problem;
  }
}

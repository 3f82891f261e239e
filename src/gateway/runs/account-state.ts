import type { RunMeter } from "../../contract/internal/gateway-api.js";
import { addUsage, NO_USAGE } from "../../contract/public/token-usage.js";
import type { Amount } from "../budget/ceilings.js";
import { NO_RATES, toNanos } from "../budget/cost.js";
import { type DailyTotals, dayOf, type Spender } from "../budget/daily.js";
import { amountOf, type Ledger, PER_TOKEN, reserve, settle } from "../budget/ledger.js";
import type { DaySpend, Grant, JournalRecord, Reservation, Settlement } from "./records.js";

export interface RunState {
  grant: Grant;
  open: boolean;
  meter: RunMeter;
  /** Requests that the model answered, or was answering when the agent left. */
  turns: number;
  /** Admitted requests that cost nothing, less one for each that did cost something. */
  unbilled: number;
}

const FINAL_KINDS: (string | undefined)[] = ["budget_exhausted", "daily_cap"];

function heldBy({ claim, rates = NO_RATES }: Reservation): Amount {
  return { tokens: amountOf(claim, PER_TOKEN), cost: amountOf(claim, rates) };
}

/** What an invocation's journal adds up to. Live requests and recovery change it through the same records. */
export class AccountState {
  ledger: Ledger = { budget: 0, spent: 0, reserved: 0 };
  /** In billionths of a dollar. */
  costs: Ledger = { budget: Number.POSITIVE_INFINITY, spent: 0, reserved: 0 };
  lastId = 0;
  readonly runs = new Map<string, RunState>();
  readonly unsettled = new Map<number, Reservation>();
  /** Its share of the daily totals. */
  readonly spends: DaySpend[] = [];
  readonly #daily: DailyTotals;

  constructor(daily: DailyTotals) {
    this.#daily = daily;
  }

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
    this.costs = { ...this.costs, budget: grant.max_cost_usd ? toNanos(grant.max_cost_usd) : Number.POSITIVE_INFINITY };
  }

  #close(id: string): void {
    const run = this.runs.get(id);
    if (run) run.open = false;
  }

  #reserve(reservation: Reservation): void {
    this.lastId = reservation.id;
    this.unsettled.set(reservation.id, reservation);
    this.ledger = reserve(this.ledger, reservation.claim);
    this.costs = reserve(this.costs, reservation.claim, reservation.rates ?? NO_RATES);
    this.#daily.add(this.#spenderOf(reservation), "reserved", heldBy(reservation));
  }

  #spenderOf({ run, at }: Reservation): Spender {
    const { user = "", model = "" } = this.runs.get(run)?.grant ?? {};
    return { day: dayOf(at), user, model };
  }

  #charge({ line: { total_tokens, cost_usd, overrun } }: Settlement, reservation: Reservation | undefined): void {
    const used = {
      tokens: total_tokens + (overrun?.tokens ?? 0),
      cost: toNanos(cost_usd) + toNanos(overrun?.cost_usd),
    };
    const { claim = { input: 0, output: 0 }, rates = NO_RATES } = reservation ?? {};
    this.ledger = settle(this.ledger, claim, used.tokens);
    this.costs = settle(this.costs, claim, used.cost, rates);
    if (!reservation) return;
    const spender = this.#spenderOf(reservation);
    this.#daily.add(spender, "reserved", heldBy(reservation), -1);
    this.#daily.add(spender, "spent", used);
    const share = this.spends.find(({ day, model }) => day === spender.day && model === spender.model);
    if (share) Object.assign(share, { tokens: share.tokens + used.tokens, cost: share.cost + used.cost });
    else this.spends.push({ ...spender, ...used });
  }

  #settle(settlement: Settlement): void {
    const { id = 0, line, problem } = settlement;
    this.#charge(settlement, this.unsettled.get(id));
    this.unsettled.delete(id);
    const run = this.runs.get(line.run);
    if (!run) return;
    if (id > 0) run.unbilled = Math.max(0, run.unbilled + (line.total_tokens > 0 ? -1 : 1));
    if (line.outcome === "ok" || line.outcome === "cancelled") run.turns++;
    const { meter } = run;
    meter.usage = addUsage(meter.usage, line);
    meter.last_request_at = Math.max(meter.last_request_at ?? 0, Date.parse(line.ts) + (line.latency_ms ?? 0));
    if (!FINAL_KINDS.includes(meter.problem?.kind) && (problem || line.outcome === "ok")) meter.problem = problem;
  }
}
